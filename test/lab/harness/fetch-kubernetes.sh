#!/bin/bash
# Fetches kube-apiserver, kubelet and kubectl from conda-forge, and unpacks Debian's containerd beside them.
set -euo pipefail

cache=${PI_FLEET_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pi-fleet-lab}
# Named after this script, so that a change here builds it afresh.
target=$cache/kubernetes-$(sha256sum <"$0" | cut -c1-12)
[ ! -d "$target" ] || exit 0

if ! command -v micromamba >/dev/null; then
  echo "The Kubernetes tests will not run: install micromamba, and run this again." >&2
  exit 0
fi

mkdir -p "$cache"
work=$(mktemp -d "$cache/building-XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

micromamba create --yes --quiet --prefix "$work/conda" --override-channels --channel conda-forge --no-deps \
  kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 >/dev/null
apt-get -qq -o Acquire::Retries=3 -o "APT::Sandbox::User=$(id -un)" download containerd
dpkg-deb -x containerd_*.deb debian

mkdir bin
cp -L conda/bin/{kube-apiserver,kubelet,kubectl} debian/usr/bin/containerd bin/
mv -T bin "$target"
