/* The part of exact.bpf.c that finds what is mapped at an address of the running task.
 *
 * bpf_find_vma() came with Linux 5.17, and in an interrupt it raises another to drop its lock. So
 * the kernel's tree is walked here, with no lock, and what is found is checked. */
#pragma once

#include "collectors/bpf/path.bpf.h"

#define RED_BLACK_DEPTH 32
#define MAPLE_DEPTH 8

/* A maple node is 256 bytes: its parent, the last address of each slot but one, and the slots. The
 * low bits of a pointer to it tell its type. */
enum { MAPLE_LEAF = 1, MAPLE_WITH_GAPS = 3, MAPLE_PIVOTS = 15, MAPLE_PIVOTS_WITH_GAPS = 9 };
#define MAPLE_TYPE(node) ((node) >> 3 & 15)

__noinline __u64 maple_slot(__u64 node, __u64 address)
{
    __u64 pivots[MAPLE_PIVOTS], child = 0, slot = 0;
    __u64 count = MAPLE_TYPE(node) == MAPLE_WITH_GAPS ? MAPLE_PIVOTS_WITH_GAPS : MAPLE_PIVOTS;
    __u64 *words = (__u64 *)(node & ~255ULL);
    if (bpf_probe_read_kernel(pivots, sizeof(pivots), words + 1))
        return 0;
    for (__u64 i = 0; i < MAPLE_PIVOTS; i++) {
        if (i == count || address <= pivots[i] || (i && !pivots[i]))
            break;
        slot++;
    }
    bpf_probe_read_kernel(&child, sizeof(child), words + 1 + count + slot);
    return child;
}

static __always_inline struct vm_area_struct *search_maple(struct mm_struct *mm, __u64 address)
{
    __u64 node = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);
    for (int depth = 0; depth < MAPLE_DEPTH && node; depth++) {
        __u64 child = maple_slot(node, address);
        if (MAPLE_TYPE(node) == MAPLE_LEAF)
            return (void *)child;
        node = child;
    }
    return NULL;
}

/* Before Linux 6.1. */
static __always_inline struct vm_area_struct *search_red_black(struct mm_struct *mm, __u64 address)
{
    struct rb_node *node = BPF_CORE_READ(mm, mm_rb.rb_node);
    for (int depth = 0; depth < RED_BLACK_DEPTH && node; depth++) {
        struct vm_area_struct *area = NULL;
        area = (void *)node - FIELD_OFFSET(area->vm_rb);
        if (address < BPF_CORE_READ(area, vm_start))
            node = BPF_CORE_READ(node, rb_left);
        else if (address >= BPF_CORE_READ(area, vm_end))
            node = BPF_CORE_READ(node, rb_right);
        else
            return area;
    }
    return NULL;
}

/* The address of the vm_area_struct, or 0. */
__noinline __u64 find_area(__u64 address)
{
    struct task_struct *task = current_task();
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    struct vm_area_struct *area = bpf_core_field_exists(mm->mm_rb) ? search_red_black(mm, address)
                                                                   : search_maple(mm, address);
    if (!area || BPF_CORE_READ(area, vm_mm) != mm || address < BPF_CORE_READ(area, vm_start) ||
        address >= BPF_CORE_READ(area, vm_end))
        return 0;
    return (__u64)area;
}

/* An inode's times were renamed in Linux 6.6 and 6.7, and split in 6.11. The top bit of the
 * nanoseconds is a flag. */
#define TIME_NS(seconds, nanoseconds) ((seconds)*1000000000ULL + ((nanoseconds)&0x3fffffff))
#define INODE_TIME_NS(node, name)                                                                  \
    (bpf_core_field_exists((node)->name##_sec)                                                     \
         ? TIME_NS(BPF_CORE_READ(node, name##_sec), BPF_CORE_READ(node, name##_nsec))              \
     : bpf_core_field_exists((node)->name)                                                         \
         ? TIME_NS(BPF_CORE_READ(node, name.tv_sec), BPF_CORE_READ(node, name.tv_nsec))            \
         : TIME_NS(BPF_CORE_READ(node, __##name.tv_sec), BPF_CORE_READ(node, __##name.tv_nsec)))

static __always_inline struct file_version version_of(struct inode *inode)
{
    return (struct file_version){BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_size),
                                 INODE_TIME_NS(inode, i_mtime), INODE_TIME_NS(inode, i_ctime)};
}

/* Returns whether the walk goes on. */
static __noinline int write_name(struct leaf_file *record, struct path_walk *walk)
{
    struct dentry *dentry = walk->dentry;
    enum step step = walk_up(walk);
    /* A file that is itself a mount point gets the name that it has there. */
    if (step == STEP_MOUNT)
        return 1;
    const void *name = BPF_CORE_READ(dentry, d_name.name);
    __u64 at = record->length;
    barrier_var(at);
    if (step == STEP_ROOT || at >= LEAF_PATH_BYTES)
        return 0;
    long added = bpf_probe_read_kernel_str(record->names + at, LEAF_NAME_BYTES, name);
    if (added <= 0)
        return 0;
    record->length += added;
    return step != STEP_LOST;
}

static __always_inline void write_names(struct leaf_file *record, struct file *file)
{
    struct path_walk walk = start_walk(file);
    record->length = 0;
    for (int i = 0; i < PATH_STEPS && write_name(record, &walk); i++)
        continue;
}
