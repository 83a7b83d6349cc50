/* One reading of the memory that a job holds now, with each page counted once. It errs low, never
 * high. It touches no job, so any thread can take it. */
#pragma once

#include "daemon/helper.h"

struct memory_scan {
    /* The job's processes are those of `cgroup`, or else `root` and its descendants. */
    char *cgroup;
    struct process_id root;
    char *memory_cgroup; /* one that may have the memory controller, or NULL */
    double known_bytes;  /* page tables are not walked to find a figure below this, */
    double walked_bytes; /* unless `hidden_bytes` has changed from this; NAN before any walk */
    bool traced;         /* BPF follows the job; if not, its processes' I/O is read too */

    double bytes;        /* NAN if nothing was found */
    bool skipped_walk;   /* so `bytes` lacks what only page tables show */
    double most_bytes;   /* what it cannot have held more than */
    double hidden_bytes; /* what they map that only a walk counts rightly; NAN if it was changing */
    bool charged;        /* `charge` was read */
    struct cgroup_memory charge;
    struct process_memory *processes; /* by pid */
    size_t n_processes;
    /* Without a memory cgroup: those that have run a program, and whose parent is not the job's. */
    struct entrant {
        int pid;
        int64_t born_ns; /* on the monotonic clock, like `time_ns`, and up to 10 ms early */
    } * entrants;
    size_t n_entrants;
    struct process_io *io; /* by pid */
    size_t n_io;
    int64_t time_ns;
    int64_t helper_ns; /* the CPU time that the helper spent on it */
};

/* Without a helper it walks no page tables, and so does not block. */
void memory_scan_run(struct memory_scan *scan, struct helper *helper, int proc_fd);
void memory_scan_release(struct memory_scan *scan);

/* The process of that pid as the scan found it, or NULL. */
const struct process_memory *memory_scan_find(const struct memory_scan *scan, int pid);
