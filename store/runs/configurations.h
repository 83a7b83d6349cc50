/* Sums over an application's successful runs, for each size and set of tags. */
#pragma once

#include "store/runs/runs.h"

#include "lib/util/json.h"

bool same_configuration(const struct run *a, const struct run *b);

/* 1 if the run's runtime says something about its application, and otherwise 0. */
int configurations_accept(sqlite3 *db, const struct run *run, struct error *error);

/* Counts the run in with `weight` 1, and out again with -1. */
int configurations_count(sqlite3 *db, const struct run *run, int weight, struct error *error);

/* Sets the run's usual_* members from the runs counted so far, if there are any. */
int configurations_fill_usual(sqlite3 *db, struct run *run, struct error *error);

#define SCALING_GROUP_LIMIT 1000

/* The body of /v1/apps/NAME/scaling for one user, or for everyone with `uid` -1, from the
 * SCALING_GROUP_LIMIT configurations that ran last. "truncated" says whether there are more. */
int configurations_scaling(sqlite3 *db, const char *app, int64_t uid, json_t **scaling,
                           struct error *error);
