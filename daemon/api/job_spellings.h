/* Finds the scheduler's jobs by the other spellings of their ids, in memory and in the database. */
#pragma once

#include "daemon/api/view.h"
#include "store/runs/matches.h"

/* Whose job is meant. */
struct job_choice {
    int64_t uid;         /* or -1 */
    const char *cluster; /* or NULL */
};

/* Fills `matches` with all the runs that fit the spelling and the choice, in no order. */
int spelling_load(struct view *view, const struct spelling *spelling, struct job_choice choice,
                  struct matches *matches, struct error *error);

/* The same, but only those of one job or array: one cluster's and one owner's. An array has the
 * latest run of each task, by index. -EINVAL where the owner cannot be told. */
int spelling_resolve(struct view *view, const struct spelling *spelling, struct job_choice choice,
                     struct matches *matches, struct error *error);

/* The one that started last; NULL if there is none. */
const struct match *matches_latest(const struct matches *matches);

/* The clusters other than the run's that have a job of its id, as a new array. */
int job_other_clusters(struct view *view, const struct run *run, json_t **clusters,
                       struct error *error);
