/* A run's samples over time, summed over its CPUs. */
#pragma once

#include <sqlite3.h>

#include "lib/samples/sample.h"
#include "lib/util/error.h"

#define SERIES_POINT_LIMIT 10000

struct series_point {
    int64_t time_us; /* its end */
    double span_s;   /* how much of the step was sampled, within the run */
    double *values;  /* amounts, one for each column; NAN where missing */
};

struct series {
    int64_t step_us; /* what was used: minutes, where only they are left or finer is too costly */
    char **columns;  /* as in lib/samples/sample.h up to COLUMN_EVENTS; then the run's counters */
    size_t n_columns;
    struct series_point *points; /* by time; steps in which nothing was sampled are left out */
    size_t n_points;
};

/* `step_us` 0 chooses the finest step that gives at most about 600 points. -E2BIG where the step
 * gives more than SERIES_POINT_LIMIT. A zeroed `series` is empty. */
int series_load(sqlite3 *db, const struct run *run, int64_t step_us, struct series *series,
                struct error *error);
void series_release(struct series *series);
