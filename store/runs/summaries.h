/* Snapshots of ended runs, at a cost that hardly grows with their number.
 *
 * Time is cut into spans, at levels each 8 times as coarse as the last. A span has a stored
 * snapshot for an application and owner once it holds enough runs to be worth one, and all time
 * always has. A query takes the widest stored spans that fit, and reads the few runs left over. */
#pragma once

#include "lib/runs/snapshot.h"
#include "store/runs/find.h"
#include "store/runs/profile_sums.h"

/* Adds the ended runs of the filter's app, which is not NULL, uid and times to the snapshot.
 * Those of everyone, with `uid` -1, are without the claimed ones. */
int summaries_get(sqlite3 *db, const struct run_filter *filter, struct snapshot *snapshot,
                  struct error *error);

/* The first application after that name, in byte order, that the user (-1 for anyone) has ended
 * runs of; after NULL, "" may come first. The caller frees *app. -ENOENT after the last. */
int summaries_next_app(sqlite3 *db, int64_t uid, const char *after, char **app,
                       struct error *error);

/* The runs whose rows have changed since the summaries last followed. A zeroed one is empty. */
struct stale {
    struct stale_place *places;
    size_t count;
    struct buf encoded;
    struct profile_lists profiled;
};
void stale_add(struct stale *stale, const struct run *run);
void stale_remove(struct stale *stale, const struct run *run);
void stale_release(struct stale *stale);
#define AUTO_STALE __attribute__((cleanup(stale_release)))

/* Brings the summaries up to date with those rows, and empties `stale`. */
int summaries_update(sqlite3 *db, struct stale *stale, struct error *error);
