/* The sum of ended runs' profiles, at a cost that hardly grows with their number.
 *
 * A run is listed for its application and for all applications, under its owner and, unless it is
 * claimed, under everyone. Time is cut into spans, at levels each 8 times as coarse as the last. A
 * span's sum is stored where that saves enough reading, and deleted when one of its runs changes.
 */
#pragma once

#include "lib/profile/profile.h"
#include "store/runs/find.h"

/* Adds the runs of the filter's uid, times and app to `sum`, and their number to *runs. With no
 * app, those of all applications that ran within no other job. */
int profile_sums_get(sqlite3 *db, const struct run_filter *filter, struct profile *sum,
                     int64_t *runs, struct error *error);

/* The lists that may have spans worth storing. A zeroed one is empty. */
struct profile_lists {
    struct profile_list *lists;
    size_t count;
};
void profile_lists_release(struct profile_lists *grown);

/* Lists a run that has been stored, if it has finished with a profile. `grown` may be NULL. */
int profile_sums_add(sqlite3 *db, const struct run *run, struct profile_lists *grown,
                     struct error *error);

/* Takes a run out again, as the database had it. */
int profile_sums_remove(sqlite3 *db, const struct run *run, struct error *error);

/* Stores the sums that are worth it. Answers are the same without, and only slower. */
int profile_sums_update(sqlite3 *db, const struct profile_lists *grown, struct error *error);
