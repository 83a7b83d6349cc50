/* The node under test: what the kernel says of it, and what the daemon says of itself. */
#pragma once

#include "cli/selftest/meter_files.h"
#include "lib/util/json.h"
#include "lib/util/topology.h"

#define CACHE_LEVELS 5

struct tested_node {
    const char *socket;
    json_t *status, *events; /* the daemon's answers */
    bool admin;
    int other_jobs; /* that have run during the test so far */

    struct host *host;
    struct topology *topology;
    struct meter_files meter_files;
    struct cpus usable; /* online, and in our affinity */
    int quietest_cpu;
    double busy_share;                /* of all CPUs, before the loads */
    size_t cache_bytes[CACHE_LEVELS]; /* of the quietest CPU, from L1 up; 0 where unknown */
    size_t memory_bytes;
    struct busy_clock *busy_clock;
};

/* Watches the CPUs for half a second. `node` starts zeroed, and is released even on failure. */
int node_open(struct tested_node *node, const char *socket, const char *sysfs, struct error *error);
void node_release(struct tested_node *node);

/* Each CPU's busy nanoseconds by /proc/stat since the last call, until the next call. */
const double *node_busy_ns(struct tested_node *node);
double node_busy_s(const double *busy_ns, const struct cpus *cpus);

/* The daemon's row of that name in `sources`, or NULL. */
const json_t *node_source(const struct tested_node *node, const char *name);

/* Whether it was quiet before the loads, and has had no other job. */
bool node_is_idle(const struct tested_node *node);

/* Whether so much CPU time in `span_s` is more than an idle node uses. */
bool node_was_busy(const struct tested_node *node, double busy_s, double span_s);
