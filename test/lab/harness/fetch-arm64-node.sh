#!/bin/bash
# Unpacks Debian 13's arm64 Node and its libraries, for qemu-user. It needs no root.
set -euo pipefail

cache=${PI_FLEET_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pi-fleet-lab}
# Named after this script, so that a change here builds it afresh.
target=$cache/arm64-node-$(sha256sum <"$0" | cut -c1-12)
[ ! -d "$target" ] || exit 0

mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | awk '/\/debian\/$/ && !found++')}
[ -n "$mirror" ] || { echo "apt knows no Debian mirror. Set DEBIAN_MIRROR to one's URL." >&2; exit 1; }

mkdir -p "$cache"
work=$(mktemp -d "$cache/building-XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p state/lists/partial cache/archives/partial root
touch state/status
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list

private=(
  -o "Dir::State=$work/state" -o "Dir::State::status=$work/state/status" -o "Dir::Cache=$work/cache"
  -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-
  -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
  -o Acquire::Retries=3 -o Debug::NoLocking=1
)
apt-get "${private[@]}" -qq update
apt-get "${private[@]}" -qq -y --download-only --no-install-recommends install nodejs
for package in cache/archives/*.deb; do dpkg-deb -x "$package" root; done
[ -e root/lib ] || ln -s usr/lib root/lib
rm -rf root/usr/share/{doc,man}
mv -T root "$target"
