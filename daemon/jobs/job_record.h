/* Brings a job's account and its threads' times into its run's record. */
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/sampling/sampler.h"

/* Gives the job an account in that sampler's ledger, from its last sample on. */
void job_open_account(struct job *job, struct sampler *sampler);

/* Moves the account into the record, which is then whole. The job has no account afterwards. */
void job_close_account(struct job *job, const struct sampler *sampler);

/* A copy of the run as it stands, with those parts. With `placed`, its placement is worked out. */
struct run *job_snapshot(struct job *job, const struct sampler *sampler, unsigned parts,
                         bool placed);

/* The same without parts, and without a visit to each thread: its ranks are as last counted. */
struct run *job_snapshot_totals(struct job *job, const struct sampler *sampler);

/* A copy of one of its steps as it stands. The caller owns what that points to. */
struct run_step job_snapshot_step(const struct job *job, const struct sampler *sampler,
                                  size_t index);

/* For placement_summarize(). */
bool job_is_allotted(const struct job *job);

/* Trades the job's thread rows for a copy that another thread has merged and counted. */
void job_swap_threads(struct job *job, struct run *merged, struct busy_count busy);

/* Forgets all that it was charged with so far. Unless it `had_no_tasks`, that time is a gap. */
void job_start_over(struct job *job, struct sampler *sampler, bool had_no_tasks);

/* Adds a clause to the reason of a run that has ended, unless it is there. */
void run_add_reason(struct run *run, const char *clause);

/* As job_note_limit(), for a job whose record is already whole. */
void job_amend_limit(struct job *job, enum job_limit limit);

/* Keeps the first few different ones, for the run's `reason`. */
void job_add_gpu_reason(struct job *job, const char *clause);
