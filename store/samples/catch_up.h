/* A running job's per-CPU totals may be stored less often than its samples. After a crash, the
 * samples have the rest. */
#pragma once

#include "lib/runs/run.h"
#include "store/db.h"

/* Adds the run's samples of that time to its per-CPU totals, and nothing if that fails. */
int samples_catch_up(sqlite3 *db, struct run *run, int64_t after_us, int64_t until_us,
                     struct error *error);
