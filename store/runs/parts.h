/* A run's long lists: JSON in `run_parts`, but for its threads. Its attachments: packed, in
 * `run_attachments`. runs_get_parts() reads them. */
#pragma once

#include "store/runs/runs.h"

#define STEPS_PER_ROW 16

/* Stores the lists that the run has, and leaves the others as they are, and so too each row of
 * steps that are left out. */
int parts_put(sqlite3 *db, const struct run *run, bool is_new, struct error *error);

int parts_delete(sqlite3 *db, int64_t key, struct error *error);

/* Adds the size of the run's lists, without SQLite's overhead. */
int parts_add_bytes(sqlite3 *db, int64_t key, int64_t *bytes, struct error *error);
