#!/usr/bin/env bash
# Usage: baseline.sh COMMIT
# Writes every file in testdata again, so that COMMIT becomes the release.
set -euo pipefail
cd "$(dirname "$0")/../.."
here=$PWD/integration/compat

if ! release=$(git rev-parse --quiet --verify "${1:-}^{commit}"); then
	echo "Name a commit of this clone as the release: make compat-baseline RELEASE=v1.2.0" >&2
	exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/release"
git archive "$release" | tar -x -C "$work/release"

# Today's tests run inside the release, and write down what they find there.
cd "$work/release"
out=integration/compat/testdata
rm -rf integration/compat
mkdir -p $out
cp "$here"/*.go integration/compat
cp router/testdata/full.yaml $out/config.yaml
sed -nE 's|^[[:space:]]*"([A-Z]+) ([^"]*)":.*\(\*visit\).*|\1 /\2|p' admin/console/console.go >$out/console-routes.txt
go test -vet=off -count=1 ./integration/compat -update
mv $out "$work/testdata"
echo "$release" >"$work/testdata/commit.txt"

# The archive holds only the library. Nothing else is API, and the rolling-deploy test needs nothing else.
programs=(bench cmd docs examples integration internal/servers internal/testenv)
git -C "$here/../.." archive --format=tar.gz -9 -o "$work/testdata/source.tar.gz" "$release" -- . \
	"${programs[@]/#/:!}" ':!*_test.go' ':!*/testdata/*'

rm -rf "$here/testdata"
mv "$work/testdata" "$here"
