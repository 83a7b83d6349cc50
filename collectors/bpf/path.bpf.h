/* The part of exact.bpf.c that walks from a file to the root of its mount namespace. */
#pragma once

/* Folders and mounts. A loop over them has a function for its body, and so only one way round:
 * older verifiers refuse a loop that the compiler has closed with anything but a jump. */
#define PATH_STEPS 32

struct path_walk {
    struct dentry *dentry;
    struct mount *mount;
};

static __always_inline struct path_walk start_walk(struct file *file)
{
    void *mount = BPF_CORE_READ(file, f_path.mnt);
    return (struct path_walk){BPF_CORE_READ(file, f_path.dentry),
                              mount - FIELD_OFFSET(((struct mount *)mount)->mnt)};
}

enum step { STEP_NAME, STEP_MOUNT, STEP_ROOT, STEP_LOST };

/* Goes one step towards the root. With STEP_NAME, the dentry that it left is part of the path. */
static __always_inline enum step walk_up(struct path_walk *walk)
{
    struct dentry *dentry = walk->dentry;
    struct mount *mount = walk->mount;
    if (dentry != BPF_CORE_READ(mount, mnt.mnt_root)) {
        walk->dentry = BPF_CORE_READ(dentry, d_parent);
        return walk->dentry == dentry ? STEP_LOST : STEP_NAME;
    }
    walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
    walk->mount = BPF_CORE_READ(mount, mnt_parent);
    return walk->mount == mount ? STEP_ROOT : STEP_MOUNT;
}
