/* Stores a run and keeps all that follows from it in step. */
#pragma once

#include "store/runs/rows.h"
#include "store/runs/summaries.h"

/* A run as the database has it. */
struct stored_run {
    struct run *run; /* NULL where it has none */
    struct row_meta meta;
};

static inline void stored_run_release(struct stored_run *stored)
{
    run_free(TAKE(stored->run));
}
#define AUTO_STORED_RUN __attribute__((cleanup(stored_run_release)))

static inline int stored_run_get(sqlite3 *db, int64_t key, unsigned parts,
                                 struct stored_run *stored, struct error *error)
{
    return row_get(db, key, parts, &stored->run, &stored->meta, error);
}

/* Stores the run in place of `old`, with the origin, part_of and version of `meta`. A new run
 * without a number gets the next. Leaves the summaries to the caller, with their places in
 * `stale`. */
int store_run(sqlite3 *db, const struct run *run, struct row_meta meta,
              const struct stored_run *old, struct stale *stale, struct error *error);

/* Takes a stored run out of the sums, before it is deleted or becomes part of another. */
int store_withdraw(sqlite3 *db, const struct stored_run *old, struct stale *stale,
                   struct error *error);

/* Leaves a merged run for site_keep_up() to make again. */
int store_merged_later(sqlite3 *db, int64_t key, struct error *error);

/* Gives a run that has none its rows for reports and for comparing nodes. A merged run's nodes have
 * those too. */
int store_enter_rows(sqlite3 *db, const struct run *run, const struct row_meta *meta,
                     struct error *error);

/* Makes a merged run again from the nodes' runs. */
int store_merged(sqlite3 *db, int64_t key, struct stale *stale, struct error *error);
