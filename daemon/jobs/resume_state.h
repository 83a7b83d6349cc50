/* What a job knows beyond its run's fields, kept in the run's `resume` so that the job can be made
 * again from the stored run: after a restart, or for an event that comes after its end. */
#pragma once

#include "daemon/jobs/job.h"

void resume_state_write(struct job *job);

/* Takes the run, and gives its job as JOB_ENDED. Its cgroups and its process may be gone since.
 * `waited`, unless it is NULL, is set to whether the job was JOB_WAITING. */
struct job *resume_state_read(struct run *run, bool *waited);

/* How far the per-CPU totals of a stored run reach. */
struct job_stored_cpus resume_state_cpus(const struct run *run);
