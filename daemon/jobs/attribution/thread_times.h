/* Adds threads' time to the jobs that they belong to. */
#pragma once

#include "daemon/jobs/job_table.h"

/* Takes what the BPF program has recorded, if there is one. */
void threads_drain(struct job_table *table);

/* The same, unless that was done since the last sample. */
void threads_drain_once(struct job_table *table);

/* Whether it was. */
bool threads_drained(const struct job_table *table);

/* How far threads_drain_part() has come; zeroed at first. */
struct thread_drain {
    int64_t sample_ns;
    uint32_t cursor;
    bool gathered, done;
};

/* Does a short part of threads_drain_once(), and gives true if more is left. Merges no rows. */
bool threads_drain_part(struct job_table *table, struct thread_drain *drain);

struct thread_slice {
    struct run_thread row;
    const struct program_id *program;
    int64_t uid;
    bool exiting; /* it had left its memory, so its program is not known */
};

/* One thread's time on one CPU; `step` may be -1. Call threads_merge() after the last. */
void threads_add(struct job *job, int step, const struct thread_slice *slice);
void threads_merge(struct job *job);
