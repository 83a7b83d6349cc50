#!/bin/bash
# Usage, in new mount and cgroup namespaces: mount_cgroups.sh CONTROLLER...
# Leaves only the namespace's own subtree of each hierarchy in sight.
set -euo pipefail
umount -lR /sys/fs/cgroup
mount -t tmpfs -o mode=755 cgroups /sys/fs/cgroup
for controller; do
  mkdir "/sys/fs/cgroup/$controller"
  if [[ $controller == unified ]]; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified
  else
    mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"
  fi
done
