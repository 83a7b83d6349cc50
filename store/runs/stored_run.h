/* Stores a run and keeps all that follows from it in step. */
#pragma once

#include "store/runs/rows.h"
#include "store/runs/summaries.h"

/* A run as the database has it. */
struct filed {
    struct run *run; /* NULL where it has none */
    struct filing filing;
};

static inline void filed_release(struct filed *filed)
{
    run_free(TAKE(filed->run));
}
#define AUTO_FILED __attribute__((cleanup(filed_release)))

static inline int filed_get(sqlite3 *db, int64_t key, unsigned parts, struct filed *filed,
                            struct error *error)
{
    return row_get(db, key, parts, &filed->run, &filed->filing, error);
}

/* Stores the run in place of `old`, with the origin, part_of and version of `filing`. A new run
 * without a number gets the next. Leaves the summaries to the caller, with their places in
 * `stale`. */
int file_run(sqlite3 *db, const struct run *run, struct filing filing, const struct filed *old,
             struct stale *stale, struct error *error);

/* Takes a stored run out of the sums, before it is deleted or becomes part of another. */
int file_withdraw(sqlite3 *db, const struct filed *old, struct stale *stale, struct error *error);

/* Makes a merged run again from the nodes' runs. */
int file_merged(sqlite3 *db, int64_t key, struct stale *stale, struct error *error);
