/* A job's threads' time on each CPU. It is bounded, however many processes the job starts. */
#pragma once

#include "lib/accounting/programs.h"
#include "lib/runs/run.h"

#define THREAD_LIMIT 2048
#define THREAD_ROW_LIMIT 65536

/* After rows were appended to run->thread_times: sorts them and merges those of the same thread
 * and CPU. Past a limit, the threads with the least time are summed under pid 0. */
void thread_stats_merge(struct run *run);

/* Sums all its threads under pid 0. */
void thread_stats_hide_all(struct run *run);

/* How many worked at one time. A process is busy if it did a fair part of what the busiest one did
 * and is no launcher, and so is a thread. All are 0 if there are none. */
struct busy_count {
    int processes;
    int threads;     /* of the busiest process */
    int all_threads; /* of all processes */
};

/* From merged rows. Those whose times are unknown are taken to have run together. */
struct busy_count thread_stats_count_busy(const struct run *run);

/* The same, without the rows whose times are unknown. */
struct busy_count thread_stats_count_dated(const struct run *run);
