/* What snapshots are made of: stored summaries, and the runs that none of them counts. */
#pragma once

#include "daemon/api/run_query.h"
#include "store/runs/summaries.h"

struct snapshot_inputs {
    struct view *view;
    struct run_filter filter; /* the request's */
    struct run_list recent;
};

int snapshot_inputs_load(struct view *view, struct snapshot_inputs *inputs, struct error *error);
void snapshot_inputs_release(struct snapshot_inputs *inputs);
#define AUTO_SNAPSHOT_INPUTS __attribute__((cleanup(snapshot_inputs_release)))

/* Adds the runs of that application: the filter's user's, or else everyone's but the claimed. */
int snapshot_inputs_add(const struct snapshot_inputs *inputs, const char *app,
                        struct snapshot *snapshot, struct error *error);

/* The same, but quicker, and sure to give only the totals that applications are ranked by. */
int snapshot_inputs_add_brief(const struct snapshot_inputs *inputs, const char *app,
                              struct snapshot *snapshot, struct error *error);

/* As snapshot_to_json(), with "lost_sums" for an application whose runs were all lost. */
int snapshot_inputs_to_json(const struct snapshot_inputs *inputs, const char *app,
                            const struct snapshot *snapshot, json_t **json, struct error *error);

/* Moves *app, which is NULL at first, to the next application, and gives 1; or gives 0 and
 * NULL after the last. "" stands for the runs that have none. */
int snapshot_inputs_next_app(const struct snapshot_inputs *inputs, char **app, struct error *error);
