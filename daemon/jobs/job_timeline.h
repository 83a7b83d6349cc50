/* Keeps a job's time line. Its totals are looked at once for each bucket, and what they have gained
 * goes into the time since the last look, so a long job costs next to nothing. */
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/sampling/sampler.h"

/* Just after its account was opened. What its totals have and the time line lacks, as after a
 * crash, goes in after the time line's end. */
void job_timeline_open(struct job *job, const struct sampler *sampler);

/* After each sample, once energy has been split. `period_ns` is the time between ticks. */
void job_timeline_sample(struct job *job, const struct sampler *sampler, int64_t period_ns);

/* Adds the time since the last look to the time line of `run`, which is the job's or a copy, and
 * has none of the account's totals yet. */
void job_timeline_complete(struct run *run, const struct job *job, const struct sampler *sampler);

/* For a column that is no total of the run. The times are on the monotonic clock. */
void job_timeline_add(struct job *job, enum timeline_column column, int64_t from_ns,
                      int64_t until_ns, double value);
