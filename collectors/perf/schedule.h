/* Which hardware events go on the PMU together, found by trying. Where they do not all fit, they
 * take turns, one for each tick. A native may be in several turns, so that every column finds all
 * its terms in one. */
#pragma once

#include "collectors/perf/perf_group.h"

struct turn {
    bool natives[EVENT_LIMIT];
};

struct schedule {
    struct turn always; /* those that need no PMU counter */
    struct turn *turns;
    size_t n_turns;
    int errors[EVENT_LIMIT];   /* by native: why it opens on no CPU at all, or 0 */
    bool crowded[EVENT_LIMIT]; /* by column: its terms open, but not together */
};

void schedule_make(struct schedule *schedule, struct host *host, const struct event_plan *plan,
                   const struct cpus *online);
void schedule_release(struct schedule *schedule);

/* The most counters that any schedule of this plan opens on one CPU. */
size_t schedule_bound(const struct event_plan *plan);
