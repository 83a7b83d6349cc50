/* The node in its last interval, with a power for every CPU. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/json.h"
#include "lib/util/topology.h"

struct devices;
struct sampler;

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

/* For the event loop's thread. The view is a copy, which any thread may use. */
struct node_view *node_view_new(struct sampler *sampler, const struct devices *devices);
void node_view_free(struct node_view *view);
DEFINE_AUTO(struct node_view *, node_view_free)
