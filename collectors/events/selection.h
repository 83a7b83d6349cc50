/* An event list with its groups opened and each name resolved. */
#pragma once

#include "collectors/events/resolve.h"
#include "lib/events/group.h"
#include "lib/events/metrics.h"

struct selected {
    char *name;
    struct resolved resolved;
};

/* A zeroed one is empty. */
struct selection {
    struct selected *events; /* each name once */
    size_t n_events;
    struct group_metric *metrics;
    size_t n_metrics;
};

/* Adds an event or a group. A group leaves out what is not defined for this CPU; if that is all
 * of it, the group's own name is added, with the reason. */
int selection_add(struct selection *selection, struct catalog *catalog, const char *name,
                  struct error *error);
void selection_release(struct selection *selection);
#define AUTO_SELECTION AUTO_RELEASE(selection_release)

/* The first of a metric's formulas whose events are defined for this CPU, or NULL. */
const struct formula *selection_formula(struct catalog *catalog, const struct metrics *metrics,
                                        size_t index);
