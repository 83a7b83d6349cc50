/* Finding stored runs. A node's run that is part of a merged one is found only through that. */
#pragma once

#include "store/runs/runs.h"

/* A run's place in a listing, which has the latest start first. */
struct run_ref {
    int64_t start_us, key;
};

/* Below 0 where `a` is listed before `b`. */
int run_ref_compare(struct run_ref a, struct run_ref b);

/* A zeroed one is empty. */
struct run_refs {
    struct run_ref *items;
    size_t count;
};
void run_refs_release(struct run_refs *refs);
#define AUTO_REFS __attribute__((cleanup(run_refs_release)))

struct run_filter {
    const char *app;             /* NULL for any, and "" for runs without one */
    const char *user;            /* NULL for any */
    int64_t uid;                 /* -1 for any */
    int state;                   /* enum run_state; -1 for any */
    int64_t since_us;            /* started then or later */
    int64_t until_us;            /* started before then */
    const struct run_ref *after; /* listed after that; or NULL */
    bool without_claims;         /* leaves out those for which run_is_claimed() holds */

    /* NULL or 0 for any. outlines_visit() heeds these, and runs_find() does not. */
    const char *account, *partition;
    const char *host; /* one of its nodes */
    int outcome;      /* enum run_outcome */
};
#define ANY_RUN ((struct run_filter){.uid = -1, .state = -1, .until_us = INT64_MAX})

/* The opposite of run_is_claimed(), for a row of `runs`. */
#define RUN_IS_MEASURED                                                                            \
    "claimed IS NOT 1 AND (scope IS NULL OR coalesce(cpu_s > 0, claimed IS NULL))"

bool run_filter_matches(const struct run_filter *filter, const struct run *run);

/* Adds the first `limit` that match, in order, at a cost that does not grow with the others. */
int runs_find(sqlite3 *db, const struct run_filter *filter, size_t limit, struct run_refs *refs,
              struct error *error);

/* The key of that run of an id, or with `number` -1 of the latest; with a `uid` other than -1,
 * among that user's alone, and likewise with a `cluster`. -ENOENT if there is none. */
int runs_find_id(sqlite3 *db, const char *id, int64_t scope, int64_t number, int64_t uid,
                 const char *cluster, int64_t *key, struct error *error);

/* The latest run that some ordinary user made under that id. */
int runs_find_users_id(sqlite3 *db, const char *id, int64_t *scope, struct error *error);

/* The name in that user's latest run, which the caller frees; or NULL. */
int runs_find_user_name(sqlite3 *db, int64_t uid, char **name, struct error *error);

/* The keys of the nodes' runs that were merged into that one, by host; or those with that
 * host or daemon_id. */
int runs_find_nodes(sqlite3 *db, int64_t key, const char *host, struct run_refs *refs,
                    struct error *error);

/* Those runs themselves. */
int runs_get_nodes(sqlite3 *db, int64_t key, unsigned parts, struct run_list *nodes,
                   struct error *error);

/* A run with only its place, its outcome and its exit code, in a fraction of runs_get()'s time. */
int runs_get_outcome(sqlite3 *db, struct run_ref ref, struct run **run, struct error *error);

/* 1 if any run came from elsewhere, as at a site; else 0. */
int runs_have_imported(sqlite3 *db, struct error *error);

enum run_standing { STANDING_UNSTORED, STANDING_RUNNING, STANDING_ENDED, STANDING_PART };

/* How the database has the run of that key: an enum run_standing, or a negative errno. */
int runs_standing(sqlite3 *db, int64_t key, struct error *error);

/* The next ended run, other than a merged one, in the order in which they were last stored. Moves
 * *cursor to it. With a `uid` other than -1, that user's alone. -ENOENT after the last. */
int runs_next_changed(sqlite3 *db, int64_t uid, int64_t *cursor, struct run **run,
                      struct error *error);
