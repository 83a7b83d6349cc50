/* The node in its last interval, with a power for every CPU. */
#pragma once

#include "lib/events/metrics.h"
#include "lib/util/buf.h"
#include "lib/util/topology.h"

struct sampler;

/* What one CPU or the whole node counted. */
struct node_figures {
    double busy_s;
    struct run_counter *counters; /* the names are the view's */
    double *since_start;          /* one for each counter */
    size_t n_counters;
};

struct node_cpu {
    struct cpu_place place;
    struct buf jobs; /* the ids of those charged with some of it, each ended by a NUL */
    struct node_figures figures;
    double total_busy_s;
    double power_w;
    int power_method; /* enum energy_method */
};

struct node_meter {
    char *name;
    const char *source;
    enum domain domain;
    int package; /* or -1 */
    double power_w;
    char *fault; /* or NULL */
};

struct node_gpu {
    char *name;
    double power_w, utilization, memory_bytes;
    char *reason; /* why figures are missing; or NULL */
};

/* A node-wide total, as last read. */
struct node_rate {
    char *name;
    double since_start, per_s;
};

/* The latest whole interval, and beside it totals since the daemon started. Before the first tick
 * time_us is 0 and the figures are NAN. */
struct node_view {
    int64_t time_us;
    double interval_s;
    struct metrics *metrics; /* those that go with these counters */
    enum cpu_family family;
    struct node_figures node;
    struct node_cpu *cpus; /* the online ones */
    size_t n_cpus;
    double power_w[DOMAIN_COUNT];
    double unattributed_w[DOMAIN_COUNT];
    double total_j[DOMAIN_COUNT], unattributed_j[DOMAIN_COUNT];
    struct node_meter *meters;
    size_t n_meters;
    struct node_gpu *gpus;
    size_t n_gpus;
    struct node_rate *totals; /* those that the node has */
    size_t n_totals;
};

/* For the event loop's thread. The view is a copy, which any thread may use. */
struct node_view *node_view_new(struct sampler *sampler);
void node_view_free(struct node_view *view);
DEFINE_AUTO(struct node_view *, node_view_free)
