/* A run's long lists in `run_parts`. runs_get_parts() reads them. */
#pragma once

#include "store/runs/runs.h"

/* Stores the lists that the run has, and leaves the others as they are. */
int parts_put(sqlite3 *db, const struct run *run, bool is_new, struct error *error);

int parts_delete(sqlite3 *db, int64_t key, struct error *error);
