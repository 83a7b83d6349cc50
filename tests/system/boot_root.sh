#!/bin/bash
# Usage, as the first process of new namespaces and in a cgroup of its own: boot_root.sh ROOT
# Starts systemd in ROOT, with this machine's kernel settings and devices out of its reach.
set -euo pipefail
# With a folder ROOT.added, the root is this machine's own with those files, and is never written.
if [[ -d $1.added ]]; then
  mount -t tmpfs layers "$1"
  mkdir "$1/work"
  cp -a "$1.added" "$1/upper"
  mount -t overlay -o "lowerdir=/,upperdir=$1/upper,workdir=$1/work" root "$1"
else
  mount --bind "$1" "$1"
fi
cd "$1"
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 dev dev
cp -a /dev/{null,zero,full,random,urandom,tty} dev/
mkdir -p dev/pts old
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -sf /dev/null etc/systemd/system/systemd-modules-load.service
pivot_root . old
umount -l /old
mount --make-rshared /
exec env -i container=other /lib/systemd/systemd --unit=basic.target
