#!/usr/bin/env bash
# Builds deploy/Containerfile and runs a job in the image: image.sh BINARY. It needs root, buildah and mmdebstrap.
#
# No registry is asked. The two base images are made of Debian's packages, and the cargo in the first one hands over BINARY.
set -euo pipefail

die() {
  echo "image: $*" >&2
  exit 1
}

(($# == 1)) || die "usage: image.sh BINARY"
binary=$(realpath -e "$1")
cd "$(dirname "$0")/../.."
# Whatever buildah mounts ends with the namespace.
[[ ${IS_UNSHARED:-} ]] || IS_UNSHARED=yes exec unshare --mount tests/packages/image.sh "$binary"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$work/store" --runroot "$work/run" --storage-driver vfs "$@"; }

mapfile -t bases < <(awk '$1 == "FROM" { print $2 }' deploy/Containerfile)
[[ ${bases[1]} =~ /debian:([a-z]+)-slim$ ]] || die "${bases[1]} is not Debian"
suite=${BASH_REMATCH[1]}
[[ ${bases[0]} == */rust:$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)-$suite ]] ||
  die "${bases[0]} is not the workspace's Rust on $suite"

mmdebstrap --quiet --variant apt --aptopt 'Acquire::Check-Valid-Until "false"' "$suite" "$work/debian.tar"
base=$(buildah from scratch)
buildah add --quiet "$base" "$work/debian.tar" / >/dev/null
buildah commit --quiet "$base" "${bases[1]}" >/dev/null

cat >"$work/cargo" <<'SCRIPT'
#!/bin/bash -eu
[[ $* == 'build --release --locked --bin gangway' && -f Cargo.lock && ! -e .git ]]
install -D /built target/release/gangway
SCRIPT
buildah run "$base" apt-get update -qq
buildah run "$base" apt-get install -qq --no-install-recommends binutils &>"$work/log" || die "$(<"$work/log")"
strip -o "$work/built" "$binary"
buildah copy --quiet "$base" "$work/built" /built >/dev/null
buildah copy --quiet --chmod 755 "$base" "$work/cargo" /usr/local/bin/ >/dev/null
buildah commit --quiet --rm "$base" "${bases[0]}" >/dev/null

buildah build --pull-never -f deploy/Containerfile -t registry.example.com/gangway:0.1.0 . &>"$work/log" || die "$(<"$work/log")"

container=$(buildah from --pull-never registry.example.com/gangway:0.1.0)
buildah copy --quiet "$container" examples/hello.yaml /hello.yaml >/dev/null
said=$(buildah run "$container" bash -ec 'id -u; curl --version; jq --version
  timeout 120 gangway dev --dir /var/lib/gangway/fleet -f /hello.yaml --exit' 2>&1) || die "$said"
[[ $said == 65532*'rank 2 is done'* ]] || die "the image says: $said"
echo 'the image runs a job'
