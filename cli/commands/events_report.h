/* What `coretally events` finds, as the JSON that --json prints. */
#pragma once

#include "collectors/events/catalog.h"

/* {pmu, groups, events, metrics, problems}. Only names that hold `pattern` are listed, if it is
 * not NULL; libpfm4's own are listed only then, or with `all`. */
json_t *events_list(struct catalog *catalog, const char *pattern, bool all);

/* {name, kind, formula, description, events, ...} of an event, a group or a metric. */
int events_show(struct catalog *catalog, const char *name, json_t **report, struct error *error);

/* {name, formula, value, missing}. `counts` are EVENT=COUNT and end with NULL. */
int events_eval(struct catalog *catalog, const char *name, char **counts, json_t **report,
                struct error *error);
