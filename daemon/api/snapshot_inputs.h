/* What snapshots are made of: stored summaries, and the runs that none of them counts. */
#pragma once

#include "daemon/api/run_query.h"
#include "store/runs/summaries.h"

struct sources {
    struct view *view;
    struct run_filter filter; /* the request's */
    struct run_list recent;
};

int sources_load(struct view *view, struct sources *sources, struct error *error);
void sources_release(struct sources *sources);
#define AUTO_SOURCES __attribute__((cleanup(sources_release)))

/* Adds the runs of that application and user, or with `uid` -1 of everyone. */
int sources_add(const struct sources *sources, const char *app, int64_t uid,
                struct snapshot *snapshot, struct error *error);

/* Moves *app, which is NULL at first, to the user's next application, and gives 1; or gives 0 and
 * NULL after the last. "" stands for the runs that have none. */
int sources_next_app(const struct sources *sources, int64_t uid, char **app, struct error *error);
