/* What a run's time line says about when it worked. */
#pragma once

#include "lib/runs/timeline.h"

/* A run is at work while it uses this share of a CPU or a GPU, is blocked on storage for that share
 * of the time, or moves that much data. */
#define WORKING_SHARE 0.05
#define WORKING_BYTES_PER_S 1e6

/* Fills in the members from stall_start_us to working_cpus, which docs/analysis.md defines. They
 * stay as they are if `timeline` is NULL or has no CPU time. */
void phases_summarize(struct run *run, const struct timeline *timeline);
