/* Looks at a job's processes from the worker's thread, often while it is young and then seldom:
 * for their owner, affinity, ranks and memory and, where there is no BPF, their threads' time. */
#pragma once

#include "daemon/jobs/job_table.h"

/* Starts the schedule over, as when a job or a step begins. */
void scan_soon(struct job *job, int64_t now_ns);

/* Starts the scans that are due. */
void scan_due(struct jobs *jobs, int64_t now_ns);

/* Looks up the name of an ended run's owner, if it lacks one. */
void scan_name_owner(struct jobs *jobs, const struct run *run);
