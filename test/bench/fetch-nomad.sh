#!/bin/bash
# Fetches Nomad from conda-forge, as a baseline for the benchmark.
set -euo pipefail

target=$1
[ ! -d "$target" ] || exit 0
command -v micromamba >/dev/null || { echo "Nomad is fetched with micromamba, which is not installed." >&2; exit 1; }

mkdir -p "$(dirname "$target")"
work=$(mktemp -d "$(dirname "$target")/building-XXXXXX")
trap 'rm -rf "$work"' EXIT

micromamba create --yes --quiet --prefix "$work/conda" --override-channels --channel conda-forge --no-deps \
  nomad=1.11.3 >/dev/null
mkdir "$work/bin"
cp -L "$work/conda/bin/nomad" "$work/bin/"
mv -T "$work/bin" "$target"
