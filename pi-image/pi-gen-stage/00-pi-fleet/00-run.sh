#!/bin/bash -e

if [ ! -e files/token ]; then
  echo 'This stage has no settings. Make a copy that has, with "pi-controller image stage".' >&2
  exit 1
fi

# As first-boot.sh would leave it, so nothing is ever on the boot partition.
home=${ROOTFS_DIR}/var/lib/pi-fleet-card
units=${ROOTFS_DIR}/etc/systemd/system
rm -rf "$home"
install -d -m 700 "$home"
install -m 600 files/* "$home"
install -D -m 644 files/pi-fleet-enrol.service "$units/pi-fleet-enrol.service"
install -d "$units/multi-user.target.wants"
ln -sf /etc/systemd/system/pi-fleet-enrol.service "$units/multi-user.target.wants/"
