/* Queues open jobs for the database. Their totals go every time, and their long lists only so often
 * that the writes grow no faster than the jobs and steps. */
#pragma once

#include "daemon/jobs/job_table.h"
#include "store/writer.h"

/* Whose per-CPU totals are next. Start with a zeroed one. */
struct checkpoint_turn {
    size_t next;
    size_t credit; /* in rows */
};

enum checkpoint_kind {
    CHECKPOINT_TOTALS,
    CHECKPOINT_WHOLE, /* with threads, steps, attachments and placement */
    CHECKPOINT_LAST,  /* and every job's per-CPU totals */
};

void checkpoint_jobs(struct job_table *table, struct checkpoint_turn *turn,
                     enum checkpoint_kind kind, struct writer *writer);

/* After an event has changed a job that has an account. */
void checkpoint_job(struct job *job, const struct sampler *sampler, struct writer *writer);

/* At the start: adds the samples that the runs' stored per-CPU totals lack. */
void checkpoint_catch_up(sqlite3 *db, const struct run_list *running);

/* Whether a run's per-CPU totals are still off after that, as when the samples were not kept. */
bool checkpoint_left_gap(const struct run *run);
