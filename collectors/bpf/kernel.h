/* The few kernel types that the BPF program reads. libbpf finds the real offsets when loading. */
#pragma once

#include <stddef.h> /* libbpf 0.3 has no NULL of its own */

/* NOLINTBEGIN(bugprone-reserved-identifier) */
typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, __be32, __wsum;
typedef unsigned long long __u64;
typedef int __s32;
typedef long long __s64;
/* NOLINTEND(bugprone-reserved-identifier) */

enum bpf_map_type {
    BPF_MAP_TYPE_HASH = 1,
    BPF_MAP_TYPE_ARRAY = 2,
    BPF_MAP_TYPE_PERF_EVENT_ARRAY = 4,
    BPF_MAP_TYPE_PERCPU_ARRAY = 6,
    BPF_MAP_TYPE_LRU_HASH = 9,
    BPF_MAP_TYPE_RINGBUF = 27,
};
enum { BPF_ANY = 0, BPF_NOEXIST = 1, BPF_F_MMAPABLE = 1 << 10, BPF_RB_FORCE_WAKEUP = 2 };
enum { BPF_RB_NO_WAKEUP = 1, BPF_RB_AVAIL_DATA = 0, BPF_RB_RING_SIZE = 1 };
enum { PF_EXITING = 0x00000004, PF_KTHREAD = 0x00200000 };
enum { TASK_UNINTERRUPTIBLE = 2 };
enum { RWSEM_FLAG_WAITERS = 2 };
enum { MM_ANONPAGES = 1, MM_SHMEMPAGES = 3 };
enum { SIGKILL = 9, SIGTERM = 15 };

enum cgroup_subsys_id {
    cpuset_cgrp_id,
    cpu_cgrp_id,
    cpuacct_cgrp_id,
    memory_cgrp_id,
    freezer_cgrp_id,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
    __u64 id;
};
struct cgroup_subsys_state {
    struct cgroup *cgroup;
};
struct cgroup {
    int level;
    struct kernfs_node *kn;
    struct cgroup *ancestors[1]; /* by level, itself included */
    __u64 ancestor_ids[1];       /* in its place before Linux 6.1 */
};
struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};
struct qstr {
    __u64 hash_len;
    const unsigned char *name;
};
struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
};
struct vfsmount {
    struct dentry *mnt_root;
};
struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};
struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};
struct super_block {
    __u32 s_dev;
};
struct timespec64 {
    __s64 tv_sec;
    long tv_nsec;
};
struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    __s64 i_size, i_mtime_sec, i_ctime_sec;
    __u32 i_mtime_nsec, i_ctime_nsec;
    struct timespec64 i_mtime, i_ctime; /* in their place before Linux 6.11 */
    /* NOLINTNEXTLINE(bugprone-reserved-identifier) */
    struct timespec64 __i_mtime, __i_ctime;
};
struct file {
    struct path f_path;
    struct inode *f_inode;
    unsigned int f_mode;
    void *private_data;
};
typedef struct {
    int counter;
} atomic_t;
typedef struct {
    __s64 counter;
} atomic_long_t;
struct percpu_counter {
    __s64 count;
};
struct rb_node {
    struct rb_node *rb_left, *rb_right;
};
struct rb_root {
    struct rb_node *rb_node;
};
struct maple_tree {
    void *ma_root;
};
struct vm_area_struct {
    unsigned long vm_start, vm_end, vm_pgoff;
    struct mm_struct *vm_mm;
    struct file *vm_file;
    struct rb_node vm_rb;
};
typedef struct {
    void *vdso;
} mm_context_t;
struct rw_semaphore {
    atomic_long_t count;
};
struct mm_struct {
    struct maple_tree mm_mt;
    struct rb_root mm_rb; /* in its place before Linux 6.1 */
    mm_context_t context;
    unsigned long env_start, env_end;
    struct rw_semaphore mmap_lock;
    atomic_t mm_users;
    struct file *exe_file;
    unsigned long arg_start, arg_end;
    struct percpu_counter rss_stat[4];
};
/* Before Linux 6.2. */
struct mm_rss_stat {
    atomic_long_t count[4];
};
struct mm_struct___atomic {
    struct mm_rss_stat rss_stat;
};
struct upid {
    int nr;
    struct pid_namespace *ns;
};
struct pid {
    unsigned int level;
    struct upid numbers[1];
};
typedef struct {
    __u32 val;
} kuid_t;
typedef struct {
    __u32 val;
} kgid_t;
struct cred {
    kuid_t uid, suid, euid;
    kgid_t gid;
};
struct signal_struct {
    atomic_t live;
    int nr_threads, group_exit_code;
    struct mm_struct *oom_mm;
};
struct sched_entity {
    __u64 sum_exec_runtime, prev_sum_exec_runtime;
};
struct sched_info {
    __u64 run_delay;
};
struct list_head {
    struct list_head *prev;
};
struct task_io_accounting {
    __u64 read_bytes, write_bytes;
};
/* Before Linux 5.14. */
struct task_struct___long_state {
    long state;
};
struct task_struct {
    unsigned int __state; /* NOLINT(bugprone-reserved-identifier) */
    unsigned int sched_contributes_to_load : 1, in_iowait : 1;
    struct list_head children, sibling;
    struct completion *vfork_done;
    struct task_io_accounting ioac;
    unsigned int flags;
    int pid, tgid, exit_state, exit_code;
    struct sched_entity se;
    struct sched_info sched_info;
    struct mm_struct *mm;
    struct task_struct *group_leader, *real_parent;
    struct pid *thread_pid;
    const struct cred *real_cred;
    char comm[16];
    struct signal_struct *signal;
    __u64 parent_exec_id, self_exec_id;
    struct css_set *cgroups;
    __u64 start_time;
    void *perf_event_ctxp;
};
/* Before Linux 6.2; the second is that of software events. */
struct task_struct___contexts {
    void *perf_event_ctxp[2];
};

#pragma clang attribute pop
