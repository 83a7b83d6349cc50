/* Watches the cgroup hierarchies, and tells cgroups.h of those that are jobs. */
#pragma once

#include "daemon/jobs/job_table.h"

struct discovery;

/* Uses the roots, patterns and owners of jobs->config. Looks at nothing until discovery_scan(). */
struct discovery *discovery_new(sd_event *event, struct jobs *jobs);
void discovery_free(struct discovery *discovery);

/* Finds what is there now; at the start, and again after the configuration has changed. */
void discovery_scan(struct discovery *discovery);

/* Also reports the removal of this cgroup, wherever it is. */
void discovery_watch(struct discovery *discovery, const char *cgroup);

/* Handles the changes that are waiting, so that a hook's event comes after them. */
void discovery_catch_up(struct discovery *discovery);

const struct source_status *discovery_status(const struct discovery *discovery);
