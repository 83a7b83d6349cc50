/* The daemon's state at one moment, for /v1/status and /metrics. Any thread may use it. */
#pragma once

#include "collectors/source.h"
#include "lib/util/json.h"
#include "store/writer.h"

struct status_view {
    char *host_name;
    int role; /* enum host_role */
    int64_t started_us;
    double interval_s;
    uint64_t samples, samples_by_cpus;
    int cpus, jobs_running;
    bool exact, paused;
    int64_t paused_until_us; /* 0 unless an admin has paused the counters */
    /* Of the CPUs that profilers want, those that they have and those kept for other jobs. */
    struct cpus freed_cpus, shared_cpus;
    int64_t freed_since_us; /* or 0 */
    struct source_statuses sources;
    double cpu_s, cpu_us_per_sample, memory_bytes; /* of the daemon and its helper */
    struct status_loss {
        const char *kind;
        uint64_t count;
    } * losses;
    size_t n_losses;
    struct writer_status storage;
};

void status_view_free(struct status_view *view);
DEFINE_AUTO(struct status_view *, status_view_free)

/* The body of /v1/status, but for its `caller`. */
json_t *status_view_to_json(const struct status_view *view);
