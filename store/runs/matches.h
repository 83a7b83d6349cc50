/* The runs that a spelling of a job's id may mean, with the few members that choose among them and
 * sum up an array. */
#pragma once

#include "lib/runs/job_id.h"
#include "store/db.h"

struct match {
    int64_t key, start_us, uid, number, array_task_id, exit_code;
    int state, outcome;
    double runtime_s, cpu_s, peak_memory_bytes;
    char *id, *cluster, *host;
};

/* A zeroed one is empty. */
struct matches {
    struct match *items;
    size_t count;
};
void matches_add(struct matches *matches, const struct run *run);
void matches_release(struct matches *matches);
#define AUTO_MATCHES __attribute__((cleanup(matches_release)))

/* Drops those for which `keep` is false. The rest stay in order. */
void matches_keep(struct matches *matches, bool (*keep)(const struct match *, const void *context),
                  const void *context);

/* Adds the stored ones, through an index; with a `uid` other than -1, that user's alone. */
int matches_load(sqlite3 *db, const struct spelling *spelling, int64_t uid, struct matches *matches,
                 struct error *error);
