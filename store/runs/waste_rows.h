/* The table `run_waste`, which has what each ended run adds to /v1/waste. */
#pragma once

#include "lib/runs/waste.h"
#include "store/db.h"

/* For an ended run that is no part of a merged one. It gets a row if waste_counts(). */
int waste_rows_put(sqlite3 *db, const struct run *run, struct error *error);
int waste_rows_delete(sqlite3 *db, const struct run *run, struct error *error);

/* Adds the runs that started from `since_us` on, and before `until_us`. */
int waste_rows_tally(sqlite3 *db, int64_t since_us, int64_t until_us, struct waste_tally *tally,
                     struct error *error);
