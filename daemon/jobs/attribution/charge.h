/* Charges the open jobs with the sample that was just read, each in the best way that it allows. */
#pragma once

#include "daemon/jobs/job_table.h"

void charge_jobs(struct job_table *table);
void charge_release(struct job_table *table);
