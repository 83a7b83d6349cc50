/* The table `app_runs`: a narrow row for each run that the summaries count, by owner and
 * application. Ranking all applications for a period reads these, since most have too few runs for
 * stored spans to spare the reading of their whole rows. */
#pragma once

#include "lib/runs/snapshot.h"
#include "store/runs/find.h"

int app_runs_put(sqlite3 *db, const struct run *run, struct error *error);

/* Takes the run as it was stored. */
int app_runs_delete(sqlite3 *db, const struct run *run, struct error *error);

/* As summaries_get(), but the snapshot is sure to gain only what snapshot_add_brief() gives. */
int app_runs_sum(sqlite3 *db, const struct run_filter *filter, struct snapshot *snapshot,
                 struct error *error);
