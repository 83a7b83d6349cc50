#!/bin/bash
# Usage, in new mount, network and cgroup namespaces: slurm_cluster.sh FOLDER CONTROLLER...
# Runs a one-node Slurm until its standard input closes. Slurm listens on every address and
# manages the cgroups that it sees, so it sees only its own.
set -euo pipefail
folder=$1
shift

ip link set lo up
# Slurm resolves no address while lo has only 127.0.0.1, and mpirun wants a second interface.
ip address add 127.0.0.2/8 dev lo
ip link add mpi0 type veth peer name mpi1
ip address add 192.0.2.1/32 dev mpi0
ip link set mpi0 up

"${0%/*}/mount_cgroups.sh" "$@"
mount --bind "$folder/bin" /usr/local/bin
touch "$folder/mounted"

# The end of this PID namespace's first process ends every server and job.
# shellcheck disable=SC2016
unshare --pid --fork --mount-proc --kill-child bash -ec '
  munged --force --key-file=munge.key --socket="$PWD/munge.sock" --log-file="$PWD/munge.log" \
    --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed"
  slurmctld -c
  sed -n "s/^NodeName=\([^ ]*\).*/\1/p" slurm.conf | xargs -n1 slurmd -N
  read -r || true'
