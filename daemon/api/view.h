/* What an answer about runs is made from: the database, while it can be read, and the daemon. */
#pragma once

#include "daemon/api/parameters.h"
#include "lib/analysis/bandwidth.h"

struct view {
    struct request *request;
    sqlite3 *db;             /* NULL where only the runs in memory are at hand */
    struct metrics *metrics; /* NULL until view_metrics() or view_runs() */
    struct bandwidth *matrix;
    bool matrix_sought;
};

/* Without a database yet. */
struct view view_new(struct request *request);
void view_release(struct view *view);
#define AUTO_VIEW __attribute__((cleanup(view_release)))

const struct metrics *view_metrics(struct view *view);

/* As backend_runs(). The metrics come along, which saves the event loop a wake-up. */
void view_runs(struct view *view, const struct backend_filter *filter, struct run_list *list);

/* Makes the body of an answer, a new reference. */
typedef int view_answer(struct view *view, json_t **body, struct error *error);

/* Replies with the answer; `rows` is as for reply_json(). Where the database fails, asks again
 * without it, and adds a member "warning". If that finds nothing, the result is -EBUSY. */
int view_reply(struct request *request, view_answer *answer, const char *rows, struct error *error);

/* The members that ?fields= names, as the keys of an object; NULL for all. `blank` makes a row with
 * every member, and `what` names such a row in an error. */
int view_fields(struct view *view, json_t *(*blank)(struct view *view), const char *what,
                json_t **fields, struct error *error);

/* Takes the row, and gives it back with only those members. */
json_t *keep_fields(json_t *row, const json_t *fields);

/* As GET /v1/jobs lists it. */
json_t *view_run_to_json(struct view *view, const struct run *run);

/* {id, run, host, state, limits, reason}, with which each answer about a part of a run starts.
 * `lack` says why that part is empty, or is NULL. */
json_t *view_heading(const struct run *run, const char *lack);
