/* Decides which GPUs the daemon may keep open, so that a prolog or an epilog can reset them. */
#pragma once

#include "collectors/gpu/gpu.h"
#include "daemon/jobs/job_table.h"

enum gpu_hold gpu_hold_for(const struct job_table *table, enum idle_gpus policy,
                           bool paused_by_admin);

/* The slots of the GPUs that are read even while idle, since a job at work was given them. */
uint64_t gpu_hold_given(const struct job_table *table);
