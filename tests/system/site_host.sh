#!/bin/bash
# Usage, in new mount, network, UTS and cgroup namespaces: site_host.sh FOLDER NAME CONTROLLER...
# Makes a host with its own /etc and /run, and coretally installed. Then runs the line of servers
# that it reads, until its standard input closes.
set -euo pipefail
home=$1/$2
hostname "$2"
"${0%/*}/mount_cgroups.sh" "${@:3}"
mount -t tmpfs -o mode=755 run /run
mkdir /run/{munge,upper,work}
cp -a "$home/etc/." /run/upper
mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work etc /etc
mount --bind "$BUILD/cli" /usr/local/bin
mount --bind "$BUILD/daemon" /usr/local/sbin
install -d -o coretally /run/coretally "$home/data"
touch "$home/mounted"

read -r servers
# The end of this PID namespace's first process ends every server and job.
unshare --pid --fork --mount-proc --kill-child bash -ec "
  munged --force --key-file=$1/munge.key --log-file=$home/munge.log --seed-file=$home/munge.seed
  $servers
  touch $home/serving
  read -r || true"
