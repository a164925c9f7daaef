#!/bin/sh
set -eu

connection=$(dirname "$0")/wifi.nmconnection
wifi_country=
# shellcheck source=/dev/null
. "$(dirname "$0")/settings"

[ ! -e "$connection" ] ||
  install -D -m 600 "$connection" /etc/NetworkManager/system-connections/pi-fleet.nmconnection
[ -n "$wifi_country" ] || exit 0

# Raspberry Pi OS keeps the radio off until it knows the country.
! command -v raspi-config >/dev/null || raspi-config nonint do_wifi_country "$wifi_country" || true
! command -v rfkill >/dev/null || rfkill unblock wifi
if ! command -v nmcli >/dev/null; then
  echo "pi-fleet: Wi-Fi needs NetworkManager, which Raspberry Pi OS has from Bookworm on." >&2
  exit 1
fi
nmcli radio wifi on
nmcli connection reload
