/* Gives jobs the variables that the BPF program saw slurmstepd start their tasks with. */
#pragma once

#include "daemon/jobs/job_table.h"

/* Takes those that are new. One whose job is not known yet is kept for later calls. */
void launches_drain(struct job_table *table);

void launches_release(struct job_table *table);
