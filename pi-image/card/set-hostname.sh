#!/bin/sh
set -eu

hostname_pattern=
# shellcheck source=/dev/null
. "$(dirname "$0")/settings"
[ -n "$hostname_pattern" ] || exit 0

# last COUNT: that many hex digits from the end of the first line that is not all zeros.
last() { tr -d '\000:' | tr A-F a-f | grep -E "^[0-9a-f]{$1,}\$" | grep -v '^0*$' | head -n 1 | tail -c "$(($1 + 1))"; }
macs() { cat /sys/class/net/e*/address /sys/class/net/wl*/address 2>/dev/null || true; }
serials() {
  cat /proc/device-tree/serial-number 2>/dev/null || true
  echo
  sed -n 's/^Serial[[:space:]]*: *//p' /proc/cpuinfo
}

serial=$({ serials; macs; openssl rand -hex 4; } | last 8)
mac=$({ macs; echo "$serial"; } | last 6)
name=$(echo "$hostname_pattern" | sed "s/{serial}/$serial/g; s/{mac}/$mac/g")

echo "$name" >/etc/hostname
hostname "$name"
sed -i '/^127\.0\.1\.1[[:space:]]/d' /etc/hosts
printf '127.0.1.1\t%s\n' "$name" >>/etc/hosts

# cloud-init would put Imager's name back at each boot, and write /etc/hosts afresh from its template.
if [ -d /etc/cloud/cloud.cfg.d ]; then
  echo "preserve_hostname: true" >/etc/cloud/cloud.cfg.d/99-pi-fleet-hostname.cfg
  template=/etc/cloud/templates/hosts.debian.tmpl
  [ ! -e "$template" ] || sed -i "s/^127\.0\.1\.1[[:space:]].*/127.0.1.1 $name/" "$template"
fi
systemctl try-restart --no-block avahi-daemon.service 2>/dev/null || true
