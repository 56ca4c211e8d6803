#!/bin/sh
# Unpacks Debian packages into DIR and marks it with DIR/.installed. None of their scripts
# is run, so no service starts, and the system is left as it is.
# usage: install-debs.sh DIR PACKAGE=VERSION_GLOB...
set -eu

dir=$1
shift

if ! command -v apt-get >/dev/null 2>&1; then
	echo "apt-get is not on PATH, and it is needed to download: $*" >&2
	exit 1
fi

. "$(dirname "$0")/claim.sh"

rm -rf "$dir"
mkdir "$dir"
cd "$dir"
echo "unpacking $(basename "$dir")"
# With lists of its own, since the system's may be missing or stale.
apt() { apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD/lists" "$@"; }
mkdir -p lists/partial
apt update
if ! apt download "$@"; then
	echo "These versions are those of Debian 12." >&2
	exit 1
fi
rm -r lists
for package in *.deb; do
	dpkg-deb --extract "$package" .
	rm "$package"
done
touch .installed
