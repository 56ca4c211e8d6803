#!/bin/sh
# Packs rmproxy.tgz, the archive that goes with a YARN job, in the current directory.
# usage: [GOARCH=arm64] pack.sh CONFIG [BINARY]
# Without BINARY, an rmproxy that runs both here and on the nodes, it builds one.
set -eu

if [ $# -ne 1 ] && [ $# -ne 2 ]; then
	echo "usage: [GOARCH=arm64] $0 CONFIG [BINARY]" >&2
	exit 1
fi
case ${2:-} in
'') ;;
*/*) exec "$2" pack --config "$1" ;;
*) exec "./$2" pack --config "$1" ;;
esac

here=$(cd "$(dirname "$0")" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

build() {
	CGO_ENABLED=0 go build -C "$here/../.." -tags grpcnotrace -trimpath -ldflags='-s -w' -o "$1" ./cmd/rmproxy
}

(GOOS=linux build "$stage/rmproxy")
(GOOS='' GOARCH='' build "$stage/packer")
"$stage/packer" pack --config "$1" --binary "$stage/rmproxy"
