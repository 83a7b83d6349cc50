/* The part of exact.bpf.c that notes, in a timer's interrupt, where the running task was. */
#pragma once

#include "collectors/bpf/profile_abi.h"

#include "collectors/bpf/mappings.bpf.h"
#include "collectors/bpf/spinning.bpf.h"

/* A process that has run for so long is worth a wake-up, to read its rank while it is there. */
#define LASTING_NS 200000000

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} leaves SEC(".maps");
/* The files and processes that the daemon has been told of. */
MAP(announced, LRU_HASH, __u64, sizeof(__u32), 1, 0);

static __always_inline int is_announced(__u64 token)
{
    return bpf_map_lookup_elem(&announced, &token) != NULL;
}

/* The daemon is woken now, so that it finds the file or the process still there. */
static __always_inline void note_announced(__u64 token)
{
    __u32 nothing = 0;
    bpf_map_update_elem(&announced, &token, &nothing, BPF_ANY);
    wake_daemon();
}

/* Returns the file's key. A file is announced for each owner, since the daemon reads only those
 * that a job uses. */
__noinline __u64 announce_file(__u64 address, __u64 owner)
{
    struct here here;
    struct file *file = (void *)address;
    struct task_struct *task = current_task();
    if (!file || !find_here(&here))
        return 0;
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    struct file_version version = version_of(inode);
    __u64 key = mix(here.globals->profile_secret, uid_of(&here, task));
    key = mix(mix(key, BPF_CORE_READ(inode, i_sb, s_dev)), version.inode);
    key = mix(mix(mix(key, version.size), version.modified_ns), version.changed_ns);
    /* Hard links and bind mounts give one file several names, and two images may be alike. */
    key = mix(key, BPF_CORE_READ(file, f_path.dentry, d_name.hash_len));
    __u64 token = mix(mix(key, owner), here.globals->profile_epoch);
    if (is_announced(token))
        return key;
    __u32 parent = pid_of(&here, READ(&here, task, real_parent));
    struct leaf_file *record = bpf_ringbuf_reserve(&leaves, sizeof(*record), 0);
    if (!record)
        return key;
    record->kind = LEAF_FILE;
    record->gid = BPF_CORE_READ(task, real_cred, gid.val);
    record->key = key;
    record->version = version;
    record->parent = parent;
    write_names(record, file);
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    note_announced(token);
    return key;
}

static __always_inline int has_events(struct task_struct *task)
{
    struct task_struct___contexts *old = (void *)task;
    if (bpf_core_field_exists(old->perf_event_ctxp[1]))
        return BPF_CORE_READ(old, perf_event_ctxp[1]) != NULL;
    return BPF_CORE_READ(task, perf_event_ctxp) != NULL;
}

/* Returns the flags for an address in no file. */
static __always_inline __u32 find_place(struct leaf_place *place, struct mm_struct *mm,
                                        __u64 address, __u64 owner)
{
    struct vm_area_struct *area = (void *)find_area(address);
    if (!area)
        return 0;
    struct file *file = BPF_CORE_READ(area, vm_file);
    __u64 start = BPF_CORE_READ(area, vm_start);
    if (!file) {
        int vdso = bpf_core_field_exists(mm->context.vdso) &&
                   start == (__u64)BPF_CORE_READ(mm, context.vdso);
        return vdso ? LEAF_IN_VDSO : LEAF_ANONYMOUS;
    }
    place->start = start;
    place->end = BPF_CORE_READ(area, vm_end);
    place->offset = address - start + BPF_CORE_READ(area, vm_pgoff) * shape.page_bytes;
    place->file_key = announce_file((__u64)file, owner);
    return 0;
}

__noinline int note_leaf(__u64 address, __u64 period_ns, __u32 flags)
{
    struct here here;
    struct task_struct *task = current_task();
    if (!find_here(&here) || !here.globals->record_threads || !READ(&here, task, pid) ||
        READ(&here, task, flags) & PF_KTHREAD)
        return 0;
    /* The last third is kept for the CPUs' timers, so that no user can crowd out other jobs. */
    __u64 used = bpf_ringbuf_query(&leaves, BPF_RB_AVAIL_DATA);
    __u64 third = bpf_ringbuf_query(&leaves, BPF_RB_RING_SIZE) / 3;
    if (used > third)
        wake_daemon();
    if (used > 2 * third && flags & LEAF_BY_TASK)
        return 0;

    struct leaf_sample sample = {LEAF_SAMPLE, flags, here.state->owner, bpf_ktime_get_ns(),
                                 period_ns};
    sample.pid = pid_of(&here, task);
    sample.tid = tid_of(&here, task);
    sample.uid = uid_of(&here, task);
    sample.cpu = here.cpu;
    struct css_set *set = READ(&here, task, cgroups);
    if (here.state->task != (__u64)task || here.state->css_set != (__u64)set)
        sample.owner = owner_of(&here, set, here.globals->use_tags ? tag_of(sample.pid) : 0);
    sample.process = mix(mix(sample.pid, READ(&here, task, self_exec_id)),
                         BPF_CORE_READ(task, group_leader, start_time));
    if (BPF_CORE_READ(task, real_cred, euid.val) != sample.uid)
        sample.flags |= LEAF_SET_UID;
    if (has_events(task))
        sample.flags |= LEAF_HAS_EVENTS;

    struct mm_struct *mm = READ(&here, task, mm);
    sample.program_key = announce_file((__u64)BPF_CORE_READ(mm, exe_file), sample.owner);
    if ((__s64)address < 0)
        sample.flags |= LEAF_IN_KERNEL;
    else
        sample.flags |= find_place(&sample.code, mm, address, sample.owner);
    __u64 spinning = find_spinning();
    if (spinning == POLLING)
        sample.flags |= LEAF_IN_POLL;
    else if (spinning != NOT_SPINNING)
        find_place(&sample.yielder, mm, spinning, sample.owner);
    if (!BPF_CORE_READ(mm, env_end))
        sample.flags |= LEAF_IN_EXEC;
    if (bpf_ringbuf_output(&leaves, &sample, sizeof(sample), BPF_RB_NO_WAKEUP))
        __sync_fetch_and_add(&here.globals->lost_leaves, 1);
    else if (READ(&here, task, se.sum_exec_runtime) > LASTING_NS && !is_announced(sample.process))
        note_announced(sample.process);
    return 0;
}

/* A timer's context is the registers, whose layout the build gives, and then its period. */
static __always_inline int take_leaf(const __u64 *context, __u32 flags)
{
#ifdef REGISTER_COUNT
    note_leaf(context[PROGRAM_COUNTER], context[REGISTER_COUNT], flags);
#endif
    return 0;
}

/* For the timers that serve profiles alone: collectors/profile/timers.h. */
SEC("perf_event")
int on_cpu_leaf(__u64 *context)
{
    return take_leaf(context, 0);
}

SEC("perf_event")
int on_task_leaf(__u64 *context)
{
    return take_leaf(context, LEAF_BY_TASK);
}
