#!/bin/sh
sed -i -E 's/ systemd\.(run|run_success_action|unit)=[^ ]*//g' "$(dirname "$0")/cmdline.txt"
rm -f "$(dirname "$0")"/firstrun.sh
exit 0
