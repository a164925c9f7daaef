#!/bin/sh
# Moves this folder off the boot partition, which any computer can read, and leaves the rest to a service.
# It needs no network, and starts over if the power fails before the end.
set -eu

card=$(dirname "$0")
home=/var/lib/pi-fleet-card
unit=pi-fleet-enrol.service

# Without the token, an earlier run got as far as removing it.
if grep -qs '^pif-join-' "$card/token"; then
  rm -rf "$home"
  install -d -m 700 "$home"
  install -m 600 "$card"/* "$home"
  install -m 644 "$card/$unit" /etc/systemd/system/
  systemctl --quiet enable "$unit"
  sync
fi

# A deleted file stays readable on FAT.
for secret in token settings wifi.nmconnection; do
  [ ! -e "$card/$secret" ] || shred --iterations=1 --remove=unlink "$card/$secret"
done
rm -rf "$card"
sync

[ "${1:-}" != --start ] || systemctl start --no-block "$unit"
