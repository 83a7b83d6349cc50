/* The run table that models are fitted to, with the column names of MuMMI. */
#pragma once

#include "lib/events/metrics.h"
#include "lib/util/json.h"

/* An array with a flat object for each run; all have the same members. Counters are means per
 * process, or with `normalized` are divided by cycles, and powers are per node. */
json_t *run_table_to_json(const struct run_list *runs, const struct metrics *metrics,
                          bool normalized);
