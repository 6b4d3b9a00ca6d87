#!/usr/bin/env bash
# Usage: api.sh APIDIFF
# Fails if the exported API has a change that breaks programs written for the release.
set -euo pipefail
cd "$(dirname "$0")"
apidiff=$1
module=$(go list -m)
release=$(./release.sh)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# apidiff names each internal package that it ignores, so its messages are shown only if it fails.
quietly() { "$apidiff" "$@" 2>"$work/log" || { cat "$work/log" >&2 && return 1; }; }

# The release's API is read again in each run, because apidiff's files hold local paths and depend on the Go version.
(cd "$release" && quietly -m -w "$work/release" "$module")

# apidiff exits with 0 whatever it finds, so its report decides.
breaks=$(quietly -m -incompatible "$work/release" "$module")
if [ -n "$breaks" ]; then
	printf 'These changes break programs that were written for the release:\n%s\n' "$breaks" >&2
	exit 1
fi
echo "The exported API is compatible with the release."
