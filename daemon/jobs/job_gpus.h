/* The GPUs that a job was given, which are its own whether it uses them or not. */
#pragma once

#include "collectors/gpu/gpu.h"
#include "daemon/jobs/job_table.h"

/* Takes a list such as "0,2" of places among the node's GPUs; "" says that it was given none.
 * BASIS_ENVIRONMENT is for a task's variable, and BASIS_GIVEN for a start. An ordinary user's job
 * is given none. */
void job_gpus_give(struct job *job, const char *list, enum basis basis);

/* Sets `gpus.own` of each open job, for these readings. */
void job_gpus_settle(const struct job_table *table, const struct gpu_readings *gpus);

/* How many it was given or has used; 0 if none is known. */
int job_gpus_count(const struct job *job);
