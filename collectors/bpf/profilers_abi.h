/* What the BPF program that notices profilers and its reader share. */
#pragma once

#include "collectors/bpf/abi.h"

/* Each CPU has so many entries of the table, for the processes that opened something while they ran
 * there. So a job can use up only those of its own CPUs, and no CPU needs a lock. */
#define PROFILER_ENTRIES 8
/* One open event is enough to tell that a process profiles, so no more than these are followed. */
#define PROFILER_EVENTS 16
/* For so long after an entry has changed, the program counts on the reader to look again without
 * being woken. */
#define PROFILER_QUIET_NS 200000000

enum profiler_kind {
    PROFILER_TASKS, /* its events follow tasks */
    PROFILER_CPUS,  /* its events count whole CPUs, or a cgroup on them */
    PROFILER_MSR,   /* it may program the PMU's registers itself */
};

/* Ids are those of the daemon's namespace. */
struct profiler_entry {
    abi_u32 pid, parent_pid, uid;
    abi_u32 target_pid, target_tid; /* the task that it last chose to count, or else itself */
    abi_u32 kind;
    int open;           /* how many of its events still are */
    abi_u64 changed_ns; /* when it last opened one, or closed its last */
};
