/* What a start or an end does to the job that it means. Only for this folder. */
#pragma once

#include "daemon/jobs/lifecycle/events.h"
#include "daemon/jobs/lifecycle/transitions.h"

#define USER_JOB_LIMIT 64

/* Sets the event's search, and refuses an ordinary user who is above their rate. */
int on_hook_admit(struct job_set *set, struct lifecycle_event *event);

/* Before any sample for a batch of events: a job whose end lies in the past must not be charged
 * with what ran on its CPUs since. */
void on_hook_prepare(struct job_set *set, struct lifecycle_event *event);

/* Sets the event's key. -EAGAIN, with nothing changed, until the event's search is loaded. */
int on_hook(struct job_set *set, struct lifecycle_event *event);
