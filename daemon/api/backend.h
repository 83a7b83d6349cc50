/* What the HTTP threads may ask of the event loop. Each call is handed to the event loop, waits for
 * it, and returns copies that the caller owns. Nothing here filters by who is asking. */
#pragma once

#include "daemon/api/node_view.h"
#include "daemon/api/status_view.h"
#include "daemon/caller.h"
#include "daemon/jobs/event.h"
#include "lib/events/metrics.h"
#include "lib/runs/job_id.h"
#include "lib/util/json.h"
#include "lib/util/topology.h"

struct backend;

/* The parts of the daemon that answer. They outlive the backend. */
struct backend_parts {
    struct host *host;
    struct mailbox *mailbox;
    struct writer *writer;
    struct helper *helper;
    struct timer *timer;
    struct lifecycle *lifecycle;
    struct spool *spool;
    struct discovery *discovery;
    struct profiler_watch *profiler_watch;
    struct config *const *config; /* which a reload replaces */
};

/* On the event loop's thread, once the daemon has started. */
struct backend *backend_new(const struct backend_parts *parts);
void backend_free(struct backend *backend);

/* Changes with every tick and every change to a run. Does not wait for the loop. */
uint64_t backend_generation(const struct backend *backend);

/* The wall clock. Does not wait for the loop. */
int64_t backend_now_us(const struct backend *backend);

/* The keys `role` and `node-names`. Does not wait for the loop. */
struct backend_role {
    int role; /* enum host_role */
    bool resolves_nodes;
};
struct backend_role backend_role(const struct backend *backend);

/* The body of /v1/sender, but for its daemon_id, secret and cursor. */
json_t *backend_sender_settings(struct backend *backend);

/* Everyone may see it. */
struct status_view *backend_status(struct backend *backend);

/* The body of /v1/events: {events: [{name, formula, description, events, available, reason,
 * coverage}], rotating}. */
json_t *backend_events(struct backend *backend);

struct topology *backend_topology(struct backend *backend);
struct metrics *backend_metrics(struct backend *backend);

/* Grams of CO2 for each kWh, as configured; or NAN. */
double backend_carbon_intensity(struct backend *backend);

struct node_view *backend_node(struct backend *backend);

/* The runs in memory: all that are running, and those that ended in the last few minutes or are
 * not stored yet. They are newer than the stored ones of the same key, but may lack `number`, the
 * usual_* members and, once stored, their parts. */
struct backend_filter {
    const char *id; /* NULL for any */
    int64_t uid;    /* -1 for any */
    unsigned parts;
    bool totals_only; /* quicker, but the runs lack parts and placement, and are read-only */
    const struct spelling *spelling; /* NULL for any */
};

/* Where to put what else is wanted from the same moment; NULL for what is not. */
struct backend_extras {
    struct metrics **metrics;
    struct status_view **status;
    struct node_view **node;
};

/* `list` must be empty, and `extras` may be NULL. */
void backend_runs(struct backend *backend, const struct backend_filter *filter,
                  struct run_list *list, struct backend_extras *extras);

struct job_request {
    struct caller caller;
    const char *id;
    enum job_action action;
    json_t *body;    /* or NULL */
    int64_t sent_us; /* when a hook says that it sent this; or 0 */
};

/* Starts, ends or tags a job, checking the fields and the caller's right to them. Gives the run,
 * with its steps, once it is in the database, or with *stored false if that takes too long. Fails
 * with -EINVAL, -EPERM, -ENOENT, -EDQUOT or -EBUSY. */
int backend_change_job(struct backend *backend, const struct job_request *request, struct run **run,
                       bool *stored, struct error *error);

/* Gives the PMU back for that long; 0 takes it again. For admins. */
void backend_pause(struct backend *backend, int64_t duration_ns);
#define PAUSE_DEFAULT_NS (3600 * NS_PER_S)

/* Stores the samples taken so far, waiting briefly, so that a query sees the latest tick. */
void backend_flush_samples(struct backend *backend);
