#!/usr/bin/env bash
# Unpacks the stored source of the release, and prints its directory.
# The source is stored because a checkout may be shallow, or may have other commit ids.
set -euo pipefail
archive=$(dirname "$0")/testdata/source.tar.gz

if ! gzip -t "$archive"; then
	echo "The release's source is missing or damaged. Restore $archive from Git, or run: make compat-baseline" >&2
	exit 1
fi

# Go's build cache depends on the path, so every run uses the same directory.
source=${XDG_CACHE_HOME:-$HOME/.cache}/millrace/release-$(cksum <"$archive" | tr ' ' -)
if [ ! -d "$source" ]; then
	# The rename comes last, so that an interrupted run does not leave half a release.
	mkdir -p "$(dirname "$source")"
	partial=$(mktemp -d "$source.XXXXXX")
	tar -xzf "$archive" -C "$partial"
	mv "$partial" "$source"
fi
echo "$source"
