#!/bin/bash
# For scripts/lab: prints the emulated microseconds for a sample of the daemon, with its helper and
# its timers' BPF program, and then of perf stat. A first line is for idle CPUs, a second for busy ones.
sysctl -q kernel.bpf_stats_enabled=1
used() {
  for pid in "$1" $(pgrep -P "$1"); do
    cut -d' ' -f1 /proc/"$pid"/task/*/schedstat
    grep -slP '^prog_type:\t7$' /proc/"$pid"/fdinfo/* | xargs -r sed -n 's/^run_time_ns:\t//p'
  done | awk '{ sum += $1 } END { printf "%.0f\n", sum / 1000 }'
}
# The span holds one of the daemon's writes.
measure() {
  sleep "$2"
  before=$(used "$1")
  sleep "$3"
  echo $((($(used "$1") - before) / $3))
}
compare() {
  systemctl start coretally
  ours=$(measure "$(systemctl show -P MainPID coretally)" 8 10)
  systemctl stop coretally.socket coretally
  perf stat -a -A -I 1000 -x, -o /tmp/out.csv -e cycles,instructions,cs,migrations,faults &
  echo "$1: coretally $ours, perf stat $(measure $! 2 4)"
  kill $!
}
compare idle
for cpu in $(seq 0 $(($(nproc) - 1))); do
  taskset -c "$cpu" sh -c 'while :; do :; done' &
  spinners+=($!)
done
compare busy
kill "${spinners[@]}"
