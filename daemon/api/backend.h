/* What the HTTP threads may ask of the sampler. Each call is handed to the event loop, waits for
 * it, and returns copies that the caller owns. Nothing here filters by who is asking. */
#pragma once

#include "lib/events/metrics.h"
#include "lib/util/json.h"
#include "lib/util/topology.h"

struct backend;

/* Who sent a request, according to the kernel. */
struct caller {
    int64_t uid; /* -1 where it is not known, as from another host */
    int pid;     /* on the Unix socket; otherwise 0 */
    bool admin;  /* may change anything */
    bool reader; /* may see everything; true for admins too */
};

/* Changes with every tick and every change to a run. Does not wait for the loop. */
uint64_t backend_generation(const struct backend *backend);

/* The wall clock. Does not wait for the loop. */
int64_t backend_now_us(const struct backend *backend);

/* The body of /v1/status, which everyone may see: {version, host, started, interval_s, samples,
 * cpus, jobs_running, attribution, paused, paused_until, sources: [{name, available, reason,
 * remedy, detail}], cost: {cpu_s, cpu_us_per_sample, memory_bytes}, losses: {missed_ticks,
 * dropped_samples, dropped_runs, ...}, storage: {failing, reason, set_aside, database_bytes,
 * sample_bytes, queued_bytes, oldest_full_resolution, oldest_minute}}. */
json_t *backend_status(struct backend *backend);

/* The body of /v1/events: {events: [{name, formula, description, events, available, reason,
 * coverage}], rotating}. */
json_t *backend_events(struct backend *backend);

struct topology *backend_topology(struct backend *backend);
struct metrics *backend_metrics(struct backend *backend);

struct node_cpu {
    struct cpu_place place;
    char **jobs; /* the ids of those charged with some of it */
    size_t n_jobs;
    double busy_s, total_busy_s;
    double *values, *totals; /* one for each of the first n_cpu_events */
    double power_w;
    int power_method; /* enum energy_method */
};

/* The latest whole interval, and beside it totals since the daemon started. Before the first tick
 * time_us is 0 and the figures are NAN. */
struct node_view {
    int64_t time_us;
    double interval_s;
    char **events;
    size_t n_events, n_cpu_events;
    double *values, *totals, *coverage; /* of the whole node, one for each event */
    struct node_cpu *cpus;              /* the online ones */
    size_t n_cpus;
    double power_w[DOMAIN_COUNT];
    double unattributed_w[DOMAIN_COUNT];
    double total_j[DOMAIN_COUNT], unattributed_j[DOMAIN_COUNT];
    json_t *meters; /* [{name, domain, package, source, power_w}] */
    json_t *gpus;   /* [{gpu, name, power_w, utilization, memory_bytes}] */
};
struct node_view *backend_node(struct backend *backend);
void node_view_free(struct node_view *view);
DEFINE_AUTO(struct node_view *, node_view_free)

/* The runs in memory: all that are running, and those that ended in the last few minutes or are
 * not stored yet. They are newer than the stored ones of the same key, but may lack `number`, the
 * usual_* members and, once stored, their parts. */
struct backend_filter {
    const char *id, *app; /* NULL for any */
    int64_t uid;          /* -1 for any */
    unsigned parts;
};
void backend_runs(struct backend *backend, const struct backend_filter *filter,
                  struct run_list *list);

/* Starts or ends a job as the request's `body` says (NULL for none), checking its fields and the
 * caller's right to them. Gives the run, with its steps, once it is in the database, or with
 * *stored false if that takes too long. Fails with -EINVAL, -EPERM, -ENOENT or -EDQUOT. */
int backend_start_job(struct backend *backend, const struct caller *caller, const char *id,
                      json_t *body, struct run **run, bool *stored, struct error *error);
int backend_end_job(struct backend *backend, const struct caller *caller, const char *id,
                    json_t *body, struct run **run, bool *stored, struct error *error);

/* Gives the PMU back for that long; 0 takes it again. For admins. */
void backend_pause(struct backend *backend, int64_t duration_ns);
#define PAUSE_DEFAULT_NS (3600 * NS_PER_S)

/* Stores the samples taken so far, waiting briefly, so that a query sees the latest tick. */
void backend_flush_samples(struct backend *backend);
