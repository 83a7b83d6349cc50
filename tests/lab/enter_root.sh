#!/bin/bash
# Usage, in a new mount namespace: enter_root.sh ROOT SCRIPT FOLDER...
# Runs shell commands in ROOT, on this machine's kernel. Each folder appears there read-only under
# its own path, and the commands start in the first.
set -euo pipefail
PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount --bind "$1" "$1"
cd "$1"
for folder in "${@:3}"; do
  mkdir -p ".$folder"
  mount --bind -o ro "$folder" ".$folder"
done
for name in proc sys dev; do mount --rbind /$name $name; done
# Unlike chroot, this leaves the tests able to make namespaces of their own.
mkdir -p old
pivot_root . old
umount -l /old
cd "$3"
exec env -i PATH="$PATH" HOME=/root LANG=C.UTF-8 bash -ec "$2"
