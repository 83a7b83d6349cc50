/* A job's CPU time where BPF does not follow it: from a cgroup that keeps it, or else from its
 * processes. */
#pragma once

#include "daemon/jobs/job.h"

/* Counts from now on; with `is_new`, from when its one cgroup was made. */
void job_cpu_time_begin(struct job *job, int proc_fd, bool is_new);

/* What its tasks have used since the last call; NAN if that is not known. */
double job_cpu_time_advance(struct job *job, int proc_fd);
