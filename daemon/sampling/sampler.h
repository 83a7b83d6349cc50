/* Reads every source into the ledger. It knows nothing of jobs: between sampler_read() and
 * sampler_finish() the caller charges them. For the event loop's thread. */
#pragma once

#include "collectors/bpf/cpu_timers.h"
#include "collectors/perf/perf.h"
#include "collectors/profile/timers.h"
#include "collectors/sources.h"
#include "daemon/config.h"
#include "daemon/sampling/energy.h"
#include "daemon/sampling/latest.h"

enum sample_kind {
    SAMPLE_TICK,     /* ends an interval, which goes to the store */
    SAMPLE_METERED,  /* at an admin's request: energy is read and split too */
    SAMPLE_COUNTERS, /* at one that any user can cause: no meter is read */
};

struct sampler {
    struct host *host;
    struct event_plan *plan;
    struct topology *topology;
    struct cpus reserved_cpus; /* those that the configuration says no job gets */
    struct sources *sources;
    struct exact *exact;               /* NULL where there is no BPF */
    struct cpu_timers *timers;         /* the same */
    struct sweep_timers *sweep_timers; /* the same */
    struct source_status exact_status;
    struct perf *perf;
    struct energy energy;
    struct ledger *ledger;
    struct latest latest;
    const char **columns;
    char *missing;           /* why some figures cannot be measured here, for runs; or NULL */
    const char *no_profiles; /* why runs get none, likewise */

    int64_t now_ns, tick_ns; /* of the last sample, and of the last tick */
    int64_t settled_tick_ns; /* the last tick at which energy was split, by the timer's own count */
    int64_t replanned_ns;
    /* A tick of the CPUs' own, for the next sample: when the first took it, and by when all did. */
    int64_t found_ns, found_until_ns;
    bool by_cpus; /* the last sample was such a one */
    bool paused, check_online;
    bool io_is_kept;          /* the kernel counts the bytes of each task's storage I/O */
    bool split_between_ticks; /* energy was last split between ticks */
    int starved_ticks;
    struct cpus frozen;
    struct cpus aside; /* those whose hardware counters a profiler has */
    struct cpus timed; /* those that have ever given their busy time */
    int *entries;      /* by CPU: how many owners the BPF program saw in this sample */
    size_t *readings;  /* by CPU: how many each of its entries holds */
    double *busy_ns;
    struct count *counts; /* for one CPU */

    bool totals_watched; /* someone has looked at the node-wide totals since they were read */
    void (*after_sample)(void *context, enum sample_kind kind); /* or NULL */
    void *after_sample_context;
};

/* Resolves the configured events, naming where a wrong one was set. */
int sampler_plan(const struct config *config, const struct host *host, struct event_plan **plan,
                 struct error *error);

/* Opens all that can be opened; a source that cannot is off, with its reason. */
int sampler_open(const struct config *config, struct host *host, struct idle_power *idle,
                 struct sampler **sampler, struct error *error);
void sampler_close(struct sampler *sampler);

/* Starts the first interval now. */
void sampler_baseline(struct sampler *sampler);

/* Whether the CPUs can take the ticks by themselves, as far as the sources go. */
bool sampler_can_delegate(struct sampler *sampler);

/* Whether every CPU took that tick. If so, the next sample is of that time instead of now. */
bool sampler_find_tick(struct sampler *sampler, int64_t due_ns, int64_t period_ns);

void sampler_read(struct sampler *sampler, enum sample_kind kind);

/* One of the CPU's `entries`; the usage lasts until the next call. */
uint64_t sampler_owner(const struct sampler *sampler, int cpu, int entry);
struct usage sampler_usage(struct sampler *sampler, int cpu, int entry);

/* A tick was `due_ns`. With `guarded`, its energy is split no sooner than 1 s after the last. */
void sampler_finish(struct sampler *sampler, enum sample_kind kind, int64_t due_ns, bool guarded);

/* After a tick: hands it to the writer and starts the next. */
void sampler_store(struct sampler *sampler, struct writer *writer);

/* Closes or reopens the counters. Call it just after a sample. */
void sampler_pause(struct sampler *sampler, bool paused);

/* Gives the hardware counters of those CPUs to a profiler, and takes back the others. Call the
 * first, then take a sample, then call the second. */
void sampler_vacate(struct sampler *sampler, const struct cpus *cpus);
void sampler_set_aside(struct sampler *sampler, const struct cpus *cpus);
