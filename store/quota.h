/* How much of the database each ordinary user's own runs have taken today. A user's day begins
 * with the first byte that they are charged, and lasts 24 hours. */
#pragma once

#include "lib/runs/run.h"
#include "store/db.h"

/* A copy of the table `user_usage`, so that a check needs no disk. A zeroed one is empty. */
struct quota_usage {
    struct user_usage *users;
    size_t count;
};

/* As runs_put(). If the run is a user's own, charges them what the database grew by: the row, its
 * lists, indexes and summaries. Storing a run again costs only what was added to it. */
int quota_put_run(sqlite3 *db, const struct run *run, struct error *error);

int quota_load(sqlite3 *db, struct quota_usage *usage, struct error *error);
void quota_release(struct quota_usage *usage);

/* -EDQUOT, saying until when, if the user has used up `quota_bytes`, which is -1 for no limit. */
int quota_check(const struct quota_usage *usage, int64_t uid, int64_t quota_bytes,
                struct error *error);
