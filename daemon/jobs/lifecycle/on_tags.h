/* Tags that a job's owner gives it while it runs. */
#pragma once

#include "daemon/jobs/lifecycle/events.h"
#include "daemon/jobs/lifecycle/transitions.h"

/* The caller's open job of that id, the scheduler's before their own; with no id, the innermost
 * that the caller's process is part of. An admin may tag any. NULL if there is none. */
struct job *on_tags_find(struct job_set *set, const struct caller *caller, const char *id);

/* Adds the event's tags to those of the job, and sets the event's key. */
int on_tags(struct job_set *set, struct job *job, struct lifecycle_event *event);
