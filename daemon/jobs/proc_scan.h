/* One look at a job's processes through /proc. It touches no job, so any thread can take it. */
#pragma once

#include "daemon/helper.h"
#include "lib/analysis/placement.h"

struct scanned_thread {
    int pid, tid, cpu;
    char name[16];
    size_t program; /* an index of `programs` */
    int64_t uid;
    double cpu_ns, wait_ns;
    int64_t age_ns, seen_ns; /* seen_ns is on the monotonic clock */
};

struct proc_scan {
    /* Where to look: a cgroup, else a process's tree, else those processes, else those CPUs. */
    char *cgroup;
    struct process_id root;
    struct pids pids;
    struct cpus cpus;
    bool only_owner; /* leaves out the processes that are not `uid`'s */
    bool want_threads, want_memory, want_user, want_variables;
    int64_t uid; /* whose name is wanted; -1 for that of the first task that is not root's */

    bool stale; /* the root has gone, so nothing below but `user` may be used */
    char *user;
    int64_t found_uid;              /* or -1 */
    struct scanned_thread *threads; /* by tid */
    size_t n_threads;
    struct program_id *programs; /* one for each process, with `want_threads` */
    size_t n_programs;
    struct cpus affinity; /* of the threads that do the work; empty if there are none */
    struct affinity_load affinity_load;
    bool pinned; /* whether each of those is kept off some CPU */
    double busiest_ns;
    struct buf variables;         /* the scheduler's, in the oldest process that has any */
    struct process_private facts; /* the busiest process's, with the memory of all */
};

void proc_scan_run(struct proc_scan *proc_scan, struct helper *helper, int proc_fd,
                   const struct cpus *online);

/* Does as proc_scan_run() with what an `earlier` look at the same CPUs found, but for the
 * threads' affinity and the busiest time. */
void proc_scan_repeat(struct proc_scan *proc_scan, const struct proc_scan *earlier);
void proc_scan_release(struct proc_scan *proc_scan);
