#!/bin/sh
# Tries a new version of the agent, and goes back to the old one unless the new one reaches its hub.
# The old version puts this script in place, and it needs nothing of either. After a reboot it starts again.
#
# The file "trial" decides. The new agent renames it to "kept" and this script to "undone", and only one can.
set -u
home=/opt/pi-agent
unit=/etc/systemd/system/pi-agent.service
cd $home/update || exit
# Sets old, new and seconds.
. ./plan

in_use() { [ "$(readlink $home/current)" = "versions/$1" ]; }

switch_to() {
  wanted=$home/versions/$1/dist/pi-agent.service
  # On a full disk the unit may stay as it is, and the link must move all the same.
  if ! cmp -s "$wanted" $unit && cp "$wanted" $unit.next && sync $unit.next; then mv $unit.next $unit; fi
  ln -sfn "versions/$1" $home/current.next && mv -T $home/current.next $home/current || exit
  sync $home "${unit%/*}"
  systemctl daemon-reload
}

if [ -e trial ]; then
  echo >>starts
  sync starts
  # A version that keeps rebooting the machine would otherwise never run out of time.
  [ "$(wc -l <starts)" -le 3 ] || seconds=0
  if ! in_use "$new"; then
    echo "Trying $new for $seconds s"
    switch_to "$new"
    systemctl restart --no-block pi-agent.service
  fi
  while [ -e trial ] && [ "$seconds" -gt 0 ]; do
    sleep 1
    seconds=$((seconds - 1))
  done
  mv trial undone 2>/dev/null
fi

if [ -e undone ] && ! in_use "$old"; then
  echo "Going back to $old"
  timeout 10 journalctl --unit=pi-agent --lines=20 --output=cat --quiet >log
  switch_to "$old"
  # A version that hangs would not heed a request to stop.
  systemctl kill --kill-who=main --signal=KILL pi-agent.service 2>/dev/null
  systemctl restart --no-block pi-agent.service
fi

systemctl disable --quiet --no-reload pi-agent-rollback.service
