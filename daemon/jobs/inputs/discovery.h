/* Watches the cgroup hierarchies, and tells the lifecycle of those that are jobs. */
#pragma once

#include "daemon/jobs/lifecycle/lifecycle.h"

struct discovery;

/* Looks at nothing until discovery_scan(). */
struct discovery *discovery_new(sd_event *event, struct lifecycle *lifecycle);
void discovery_free(struct discovery *discovery);

/* Finds what is there now; at the start, and again after the configuration has changed. Uses its
 * roots, patterns and owners until the next call. */
void discovery_scan(struct discovery *discovery, const struct config *config);

/* Also reports the removal of this cgroup, wherever it is. */
void discovery_watch(struct discovery *discovery, const char *cgroup);

/* Sends the changes that are waiting, and has the lifecycle dispatch all its events. */
void discovery_catch_up(struct discovery *discovery);

const struct source_status *discovery_status(const struct discovery *discovery);
