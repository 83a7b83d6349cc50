/* Charges the open jobs with the sample that was just read, each in the best way it allows. */
#pragma once

#include "daemon/jobs/job_table.h"

void attribute(struct jobs *jobs);
void attribution_release(struct jobs *jobs);

/* The job that holds the whole node for want of any other, or NULL. */
struct job *jobs_sole(const struct jobs *jobs);

/* Whether the BPF program follows the job. */
static inline bool job_is_exact(const struct job *job, const struct sampler *sampler)
{
    return sampler->exact && job_is_traceable(job);
}
