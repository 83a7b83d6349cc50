/* Runs as hooks and clients start and end them. */
#pragma once

#include "daemon/caller.h"
#include "daemon/jobs/job_table.h"

#define USER_JOB_LIMIT 64

/* Checks the caller's right to all that the event claims, and only then applies it. Gives the
 * run's key; jobs->ticket then covers it. */
int hooks_apply(struct jobs *jobs, const struct caller *caller, const struct job_event *event,
                int64_t *key, struct error *error);
