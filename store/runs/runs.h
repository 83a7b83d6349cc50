/* Runs in the database. */
#pragma once

#include <sqlite3.h>

#include "lib/runs/run.h"
#include "lib/util/error.h"

/* Inserts or replaces the run of that key, inside the caller's transaction, and keeps the
 * applications' summaries in step. A finished run may be stored again, changed or running. */
int runs_put(sqlite3 *db, const struct run *run, struct error *error);

/* Makes the summaries again for the runs that a migration listed in runs_to_recount, in a
 * transaction of its own. Writes nothing if there are none. */
int runs_recount(sqlite3 *db, struct error *error);

struct db_identity {
    char daemon_id[256]; /* with which this database signs the runs that it measures */
    char secret[64];     /* by which its site knows it; for admins alone */
};
int runs_get_identity(sqlite3 *db, struct db_identity *identity, struct error *error);
int runs_set_identity(sqlite3 *db, const struct db_identity *identity, struct error *error);

/* What a daemon needs at its start, with all parts and oldest first: the runs that it left
 * running, and the last `recent` that ended here. Imported runs are left out. */
int runs_load_latest(sqlite3 *db, size_t recent, struct run_list *list, struct error *error);

/* The highest key in use by this node's own runs; 0 if there is none. Other runs' keys are below
 * -1. */
int runs_highest_key(sqlite3 *db, int64_t *key, struct error *error);

/* The highest export cursor that a run has had. Any run that ends from now on gets a higher one. */
int runs_last_cursor(sqlite3 *db, int64_t *cursor, struct error *error);

/* The run of that key, with those parts; -ENOENT if there is none. */
int runs_get(sqlite3 *db, int64_t key, unsigned parts, struct run **run, struct error *error);

/* Loads those of `parts` that the run lacks. */
int runs_get_parts(sqlite3 *db, struct run *run, unsigned parts, struct error *error);
