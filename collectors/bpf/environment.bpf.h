/* The part of exact.bpf.c that keeps Slurm's variables as slurmstepd gave them to a task. /proc
 * would be too late for a job that fails at once, and shows what the task has made of them. */
#pragma once

#include "collectors/bpf/names.bpf.h"

#define VARIABLE_BYTES 320 /* that are kept of one */
#define ENVIRONMENT_READS 2048

struct environment_copy {
    __u64 at, end; /* in the task's memory */
    __u64 within;  /* the last read ended within a variable */
    struct exact_environment kept;
    char overflow[VARIABLE_BYTES];
};

MAP(environments, HASH, __u64, sizeof(struct exact_environment), EXACT_ENVIRONMENTS, 0);
MAP(environment_copies, PERCPU_ARRAY, __u32, sizeof(struct environment_copy), 1, 0);

/* Unwanted variables pass through the buffer, and must not leave the kernel. A read that fails
 * fills its target with zeros. */
static __always_inline void wipe(void *bytes, __u32 size)
{
    bpf_probe_read_kernel(bytes, size, NULL);
}

enum copy_result { COPY_MORE, COPY_DONE, COPY_DROPPED };

__noinline int copy_variable(void)
{
    __u32 zero = 0;
    struct environment_copy *copy = bpf_map_lookup_elem(&environment_copies, &zero);
    if (!copy)
        return COPY_DROPPED;
    __u64 used = copy->kept.size, within = copy->within;
    barrier_var(used);
    if (used > sizeof(copy->kept.text))
        return COPY_DROPPED;
    if (copy->at >= copy->end)
        return COPY_DONE;
    char *text = copy->kept.text + used;
    long size = bpf_probe_read_user_str(text, VARIABLE_BYTES, (void *)copy->at);
    if (size < 0)
        return COPY_DROPPED;
    /* Older kernels give 0 for an empty string, as is the rest of a variable that filled a read. */
    size += !size;
    copy->within = size == VARIABLE_BYTES;
    copy->at += size - copy->within;
    if (within || !NAME_BEGINS(name_word(text), "SLURM_"))
        return COPY_MORE;
    const char *name = text + sizeof("SLURM_") - 1;
    __u64 word = name_word(name);
    /* One task speaks for its step. */
    if (NAME_BEGINS(word, "LOCALID=") && name[sizeof("LOCALID=") - 1] != '0')
        return COPY_DROPPED;
    if ((NAME_BEGINS(word, "JOB_") && !NAME_BEGINS(word, "JOB_NODE")) ||
        NAME_BEGINS(word, "ARRAY_") || NAME_BEGINS(word, "MEM_PER_") ||
        NAME_BEGINS(word, "CLUSTER_"))
        copy->kept.size = used + size;
    return COPY_MORE;
}

__noinline int copy_environment(__u64 owner, __u64 start, __u64 end, __u64 uid)
{
    __u32 zero = 0;
    struct environment_copy *copy = bpf_map_lookup_elem(&environment_copies, &zero);
    struct exact_globals *all = bpf_map_lookup_elem(&globals, &zero);
    if (!copy || !all)
        return 0;
    wipe(&copy->kept, sizeof(copy->kept));
    copy->at = start;
    copy->end = end;
    copy->within = 0;
    int result = COPY_MORE;
    for (int i = 0; i < ENVIRONMENT_READS && result == COPY_MORE; i++)
        result = copy_variable();
    __u64 used = copy->kept.size;
    barrier_var(used);
    if (result != COPY_DONE || used > sizeof(copy->kept.text))
        return 0;
    wipe(copy->kept.text + used, VARIABLE_BYTES);
    copy->kept.uid = uid;
    copy->kept.time_ns = bpf_ktime_get_ns();
    if (bpf_map_update_elem(&environments, &owner, &copy->kept, BPF_NOEXIST) == 0)
        all->new_environments = 1;
    return 0;
}

/* At an exec: only the first program of a child of slurmstepd counts. */
static __always_inline void note_environment(const struct here *here, struct task_struct *task)
{
    struct task_struct *parent = task->real_parent;
    __u64 name[2];
    if (!here->globals->record_threads || task->self_exec_id != task->parent_exec_id + 1 ||
        !is_root(task))
        return;
    bpf_core_read_str(name, sizeof(name), &parent->group_leader->comm);
    if (NAME_BEGINS(name[0], "slurmste") && NAME_BEGINS(name[1], "pd") &&
        parent->real_cred->suid.val == 0)
        copy_environment(owner_of(here, task->cgroups, task_tag(here, task)), task->mm->env_start,
                         task->mm->env_end, uid_of(here, task));
}
