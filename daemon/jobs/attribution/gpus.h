/* Charges jobs with the GPUs that their processes use. */
#pragma once

#include "collectors/gpu/gpu.h"
#include "daemon/jobs/job_table.h"

void charge_gpus(struct job_table *table, const struct gpu_readings *gpus);
