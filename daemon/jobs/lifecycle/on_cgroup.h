/* What the making, use and removal of cgroups do to their jobs. Only for this folder.
 *
 * These leave jobs JOB_STARTING or JOB_STOPPING, and one sample then serves a whole batch of
 * events. A sample any sooner would charge nobody with what the batch's other new jobs had used. */
#pragma once

#include "daemon/jobs/lifecycle/events.h"
#include "daemon/jobs/lifecycle/transitions.h"

/* Sets the event's search. */
void on_cgroup_admit(struct job_set *set, struct lifecycle_event *event);

/* -EAGAIN, with nothing changed, until the event's search is loaded. */
int on_cgroup(struct job_set *set, const struct lifecycle_event *event);

/* Finds the removals after that time that went unreported. */
void on_cgroups_unwatched(struct job_set *set, int64_t after_ns);
