/* The part of a WHERE clause that the virtual tables apply themselves. */
#pragma once

#include "store/samples/scan.h"

/* The columns of both tables, in order. */
enum { AT_TIME, AT_CPU, AT_JOB_ID, AT_EVENT, AT_VALUE, AT_RUN, AT_TIME_US, AT_SPAN_S };

/* A zeroed one can be read into. Bounds are inclusive. */
struct where {
    int64_t from_us, until_us;
    int64_t first_cpu, last_cpu, first_run, last_run;
    char *job_id, *event; /* NULL for any */
};

/* xBestIndex */
int where_plan(sqlite3_vtab *table, sqlite3_index_info *plan);

/* From the arguments of xFilter. Fails if a value for `time` cannot be read as one. */
int where_read(struct where *where, const char *plan, int count, sqlite3_value **values,
               struct error *error);

struct scan_filter where_blocks(const struct where *where);

/* Whether the conditions on `run` and `job_id` let the block's series through. */
bool where_wants_run(const struct where *where, const struct block *block);

/* For a cohort's member, whether it may be wanted on some CPU. */
bool where_wants_series(const struct where *where, const struct block *block);
void where_release(struct where *where);

/* The collation of `time`: by the instant, however it is spelled, so that a comparison means the
 * same where SQLite makes it. */
int where_compare_times(void *unused, int size_a, const void *a, int size_b, const void *b);
