/* Sums over an application's successful runs, for each size and set of tags. Runs whose outcome is
 * unknown are summed apart, and stand in only where none is known to have succeeded. */
#pragma once

#include "store/runs/runs.h"

#include "lib/util/json.h"

bool same_configuration(const struct run *a, const struct run *b);

enum { COMPARED_FOR_OWNER = 1, COMPARED_FOR_EVERYONE = 2 };

/* For whom the run's runtime says something about its application, as those bits. */
int configurations_accept(sqlite3 *db, const struct run *run, struct error *error);

/* Counts the run in for them with `weight` 1, and out again with -1. */
int configurations_count(sqlite3 *db, const struct run *run, unsigned compared, int weight,
                         struct error *error);

/* 1 if that user (-1 for anyone) has a completed run with this one's configuration. */
int configurations_have_success(sqlite3 *db, const struct run *run, int64_t uid,
                                struct error *error);

/* Sets the run's usual_* members from the runs counted so far, if there are any. */
int configurations_fill_usual(sqlite3 *db, struct run *run, struct error *error);

#define SCALING_GROUP_LIMIT 1000

/* The body of /v1/apps/NAME/scaling for one user, or for everyone with `uid` -1, from the
 * SCALING_GROUP_LIMIT configurations that ran last. "truncated" says whether there are more. */
int configurations_scaling(sqlite3 *db, const char *app, int64_t uid, json_t **scaling,
                           struct error *error);
