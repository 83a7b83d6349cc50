#!/bin/sh
# For scripts/lab: prints the emulated microseconds for a sample of the daemon and its helper, then of perf stat.
used() {
  for pid in "$1" $(pgrep -P "$1"); do cat /proc/"$pid"/task/*/schedstat; done |
    awk '{ sum += $1 } END { printf "%.0f\n", sum / 1000 }'
}
measure() {
  sleep 2
  before=$(used "$1")
  sleep 4
  echo $((($(used "$1") - before) / 4))
}
measure "$(systemctl show -P MainPID coretally)"
systemctl stop coretally.socket coretally
perf stat -a -A -I 1000 -x, -o /tmp/out.csv -e cycles,instructions,cs,migrations,faults &
measure $!
kill $!
