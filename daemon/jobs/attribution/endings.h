/* Gives jobs what the BPF program saw of how their processes ended. On a busy node a process may
 * end before the daemon has heard of its job's cgroup, so such an ending waits for a while. */
#pragma once

#include "daemon/jobs/job_table.h"

/* The record has ending flags. */
void endings_add(struct job_table *table, const struct exact_thread_record *record);

/* Gives those that wait to the jobs that have been found since. */
void endings_retry(struct job_table *table);

void endings_release(struct job_table *table);
