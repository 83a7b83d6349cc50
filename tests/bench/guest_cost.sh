#!/bin/bash
# For scripts/lab: prints the emulated microseconds for a sample of the daemon, with its helper and
# its timers' BPF program, and then of perf stat. Each is measured idle, and with one CPU busy.
sysctl -q kernel.bpf_stats_enabled=1
used() {
  for pid in "$1" $(pgrep -P "$1"); do
    cut -d' ' -f1 /proc/"$pid"/task/*/schedstat
    grep -slP '^prog_type:\t7$' /proc/"$pid"/fdinfo/* | xargs -r sed -n 's/^run_time_ns:\t//p'
  done | awk '{ sum += $1 } END { printf "%.0f\n", sum / 1000 }'
}
measure() {
  sleep 2
  before=$(used "$1")
  sleep "$2"
  echo $((($(used "$1") - before) / $2))
}
report() {
  echo "$1, idle: $(measure "$2" "$3")"
  kill -CONT $spinner
  echo "$1, busy: $(measure "$2" "$3")"
  kill -STOP $spinner
}
# The emulator runs busy CPUs in turn, so with more of them it would be measuring its own waits.
taskset -c $(($(nproc) - 1)) sh -c 'kill -STOP $$; exec /lab/loop 1000000' &
spinner=$!
sleep 6
# The span holds one of the daemon's writes.
report coretally "$(systemctl show -P MainPID coretally)" 10
systemctl stop coretally.socket coretally
perf stat -a -A -I 1000 -x, -o /tmp/out.csv -e cycles,instructions,cs,migrations,faults &
report 'perf stat' $! 4
kill -KILL $! $spinner
