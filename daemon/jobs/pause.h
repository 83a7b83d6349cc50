/* Gives the PMU back while an admin or a job asks for that. */
#pragma once

#include "daemon/config.h"
#include "daemon/jobs/job_table.h"

/* Closes or opens the counters as is now due. Call it just after a sample. */
void pause_apply(struct job_table *table, enum job_pause policy, bool by_admin);
