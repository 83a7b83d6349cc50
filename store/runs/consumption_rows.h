/* The tables behind /v1/report, whose cost hardly grows with the number of runs.
 *
 * `run_consumption` has a narrow row for each ended run, for everyone and again for its owner.
 * `consumption_sums` has everyone's summed by key over the runs that started in a span of time, at
 * three widths of span. A period takes the widest spans that fit. Near its edges it reads the rows,
 * which are filed by their length so that those which cross an edge are found without the rest. */
#pragma once

#include "lib/runs/consumption.h"
#include "store/runs/rows.h"

/* Counts a run in, unless it is running, and out again. The second takes the run as it was stored,
 * and does nothing if it was not counted. */
int consumption_rows_put(sqlite3 *db, const struct run *run, const struct row_meta *meta,
                         struct error *error);
int consumption_rows_delete(sqlite3 *db, const struct run *run, struct error *error);

struct consumption_query {
    enum grouping by;
    int64_t uid; /* -1 for everyone's runs, without the claimed ones */
    size_t n_periods;
    struct period periods[2];
    struct consumption_tally *tallies[2];
};

/* Adds a run that has no rows yet to each period's tally, if the query counts it. */
void consumption_query_add(const struct consumption_query *query, const struct run *run,
                           const struct row_meta *meta);

/* Adds the stored runs likewise, but for this node's own running ones, which are newer in memory.
 */
int consumption_rows_tally(sqlite3 *db, const struct consumption_query *query, struct error *error);
