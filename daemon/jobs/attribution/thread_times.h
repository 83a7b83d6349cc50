/* Adds threads' time to the jobs that they belong to. */
#pragma once

#include "daemon/jobs/job_table.h"

/* Takes what the BPF program has recorded, if there is one. */
void threads_drain(struct job_table *table);

/* The same, unless that was done since the last sample. */
void threads_drain_once(struct job_table *table);

struct thread_slice {
    struct run_thread row;
    const char *exe; /* "" if it is not known */
    int64_t uid;
};

/* One thread's time on one CPU; `step` may be -1. Call threads_merge() after the last. */
void threads_add(struct job *job, int step, const struct thread_slice *slice);
void threads_merge(struct job *job);
