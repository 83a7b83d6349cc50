/* Gathers the status, and the body of /v1/events. For the event loop's thread. */
#pragma once

#include "daemon/api/status_view.h"
#include "daemon/jobs/step_aside.h"
#include "daemon/sampling/sampler.h"

struct status_inputs {
    const struct sampler *sampler;
    const struct source_status *cgroups;
    const struct source_status *profiler_watch; /* or NULL */
    const struct source_status *profiles;
    const struct step_aside *aside;
    struct writer *writer;
    const char *host_name;
    int helper_pid;
    int64_t started_us, interval_ns;
    int64_t paused_until_us; /* 0 unless an admin has paused the counters */
    uint64_t ticks, cpu_ticks, missed_ticks;
    int jobs_running;
    double startup_cpu_s; /* is left out of the cost of a sample */
};

/* The CPU time that the daemon and its helper have used. */
double status_cpu_s(int helper_pid);

struct status_view *status_view_new(const struct status_inputs *inputs);
json_t *status_events_to_json(struct sampler *sampler);
