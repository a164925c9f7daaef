#!/bin/sh
set -eu

keys=$(dirname "$0")/authorized_keys
userconf=/usr/lib/userconf-pi/userconf
user='' password_hash=''
# shellcheck source=/dev/null
. "$(dirname "$0")/settings"
[ -n "$user" ] || [ -e "$keys" ] || exit 0

home_of() { getent passwd "$1" | cut -d : -f 6; }
has_password() { getent shadow "$1" | cut -d : -f 2 | grep -q '^[^!*]'; }

first=$(getent passwd 1000 | cut -d : -f 1)
user=${user:-${first:-pi}}

# A stock image has a user pi that cannot sign in, which its wizard renames. One that Imager set up stays.
if [ -x "$userconf" ] && [ "$first" = pi ] && ! has_password pi && [ ! -s "$(home_of pi)/.ssh/authorized_keys" ] &&
  [ ! -e /boot/firmware/userconf.txt ] && [ ! -e /boot/firmware/userconf ]; then
  systemctl stop userconfig.service 2>/dev/null || true
  "$userconf" "$user" '' || true
fi

getent passwd "$user" >/dev/null || useradd --create-home --shell /bin/bash "$user"
if [ "$(id -u "$user")" -lt 1000 ]; then
  echo "pi-fleet: $user is a system account. Choose another name." >&2
  exit 1
fi
case $(getent passwd "$user") in */nologin | */false) usermod --shell /bin/bash "$user" ;; esac
for group in sudo adm dialout audio video plugdev users input netdev render gpio spi i2c; do
  ! getent group "$group" >/dev/null || usermod --append --groups "$group" "$user"
done

[ -z "$password_hash" ] || printf '%s:%s\n' "$user" "$password_hash" | chpasswd --encrypted
# There is no password that sudo could ask for.
has_password "$user" ||
  echo "$user ALL=(ALL) NOPASSWD: ALL" | install -m 440 /dev/stdin /etc/sudoers.d/010_pi-fleet-nopasswd

[ -e "$keys" ] || exit 0
ssh_dir=$(home_of "$user")/.ssh
install -d -m 700 -o "$user" -g "$(id -g "$user")" "$ssh_dir"
touch "$ssh_dir/authorized_keys"
merged=$(awk 'NF && !seen[$0]++' "$ssh_dir/authorized_keys" "$keys")
printf '%s\n' "$merged" | install -m 600 -o "$user" -g "$(id -g "$user")" /dev/stdin "$ssh_dir/authorized_keys"
systemctl --quiet enable ssh.service
systemctl start --no-block ssh.service
