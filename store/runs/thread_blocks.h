/* A run's thread rows, packed into `run_thread_blocks`. schema/004_storage.sql gives the format,
 * and reads it in plain SQL. */
#pragma once

#include "store/runs/runs.h"

/* False for times that the format cannot hold, as an import may have. */
bool thread_blocks_can_hold(const struct run *run);

/* Rounds the threads' times to nanoseconds, as storing them does. */
void thread_blocks_round(struct run *run);

/* For a run that has no blocks. */
int thread_blocks_put(sqlite3 *db, const struct run *run, struct error *error);

/* Appends the stored rows to the run's. */
int thread_blocks_get(sqlite3 *db, struct run *run, struct error *error);

int thread_blocks_delete(sqlite3 *db, int64_t key, struct error *error);
