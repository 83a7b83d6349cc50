/* What both BPF programs use. */
#pragma once

#include "collectors/bpf/kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* libbpf has this only from 0.8. */
#define FIELD_OFFSET(field) __builtin_preserve_field_info(field, BPF_FIELD_BYTE_OFFSET)

#define MAP(name, kind, key, value_bytes, count, flags)                                            \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_##kind);                                                         \
        __uint(key_size, sizeof(key));                                                             \
        __uint(value_size, value_bytes);                                                           \
        __uint(max_entries, count);                                                                \
        __uint(map_flags, flags);                                                                  \
    } name SEC(".maps")

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
    return (void *)pid + FIELD_OFFSET(pid->numbers) +
           (__u64)level * bpf_core_type_size(struct upid);
}

/* A task's number in the namespace of that level and address; 0 if it has none there. */
static __always_inline __u32 number_in(__u32 level, __u64 namespace, struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *upid = upid_at(pid, level);
    if (BPF_CORE_READ(pid, level) < level || (__u64)BPF_CORE_READ(upid, ns) != namespace)
        return 0;
    return BPF_CORE_READ(upid, nr);
}

static __always_inline void find_namespace(struct task_struct *task, __u32 *level, __u64 *namespace)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    *level = BPF_CORE_READ(pid, level);
    struct upid *upid = upid_at(pid, *level);
    *namespace = (__u64)BPF_CORE_READ(upid, ns);
}
