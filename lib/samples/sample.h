/* One tick's measurements on their way to the store. Every value is an amount for that interval,
 * so values add up over time, over CPUs and over jobs, and the tracks that are not nested add up
 * to the node's. */
#pragma once

#include "lib/runs/run.h"

/* Not measured. */
#define SAMPLE_MISSING INT64_MIN
/* The event's group was waiting for its turn on the PMU: longer totals are scaled over it. */
#define SAMPLE_RESTING (INT64_MIN + 1)
/* The track's next real value covers this interval too: energy is split once a second at most. */
#define SAMPLE_DEFERRED (INT64_MIN + 2)

static inline bool sample_is_value(int64_t value)
{
    return value > SAMPLE_DEFERRED;
}

/* The nearest value. */
static inline int64_t sample_of(double amount)
{
    return (int64_t)(MAX(MIN(amount, 0x1p52), -0x1p52) + (amount < 0 ? -0.5 : 0.5));
}

/* The columns, in order: "cpu_ns"; "package_uj", "dram_uj", "node_uj", "gpu_uj"; the events that
 * are counted per CPU; node-wide events; node-wide totals, such as "network_rx_bytes", whose value
 * covers all intervals since the node's last; and single meters, such as "meter:package-0_uj". */
enum { COLUMN_CPU_NS, COLUMN_ENERGY, COLUMN_EVENTS = COLUMN_ENERGY + DOMAIN_COUNT };
#define FIRST_COLUMNS                                                                              \
    {                                                                                              \
        "cpu_ns", "package_uj", "dram_uj", "node_uj", "gpu_uj"                                     \
    }

/* The `cpu` of what no CPU can be charged with: node and GPU energy, node-wide events, meters. */
#define TRACK_NODE (-1)

/* Jobs that share the same CPUs alike form a cohort. Each member has one track for all those CPUs,
 * and the cohort has one for each, under run 0, which says how the members' amounts are spread.
 * The unattributed share may be a member too.
 * Their `cpu` lies above every real one. */
#define TRACK_CPU_LIMIT 4096
#define COHORT_LIMIT (1 << 17)

static inline int track_of_cohort(int cohort, int cpu)
{
    return (cohort + 1) * 2 * TRACK_CPU_LIMIT + cpu;
}

static inline int track_of_member(int cohort)
{
    return track_of_cohort(cohort, TRACK_CPU_LIMIT);
}

/* The cohort's number; -1 for a plain track. */
static inline int track_cohort(int cpu)
{
    return cpu / (2 * TRACK_CPU_LIMIT) - 1;
}

static inline bool track_is_member(int cpu)
{
    return cpu > 0 && cpu & TRACK_CPU_LIMIT;
}

static inline bool track_is_valid(int cpu)
{
    return cpu >= TRACK_NODE && (cpu < TRACK_CPU_LIMIT || track_cohort(cpu) >= 0);
}

/* The real CPU of any track but a member's. */
static inline int track_cpu(int cpu)
{
    return cpu % TRACK_CPU_LIMIT;
}

/* One column of a cohort's tracks. A zeroed one is empty. */
struct cohort_sum {
    double sum;
    int values;
};

static inline void cohort_sum_add(struct cohort_sum *whole, int64_t item)
{
    whole->sum += sample_is_value(item) ? (double)item : 0;
    whole->values += sample_is_value(item);
}

/* The share of each member's amount that goes to the CPU with that value. */
static inline double cohort_share(const struct cohort_sum *whole, double value)
{
    return whole->sum != 0 ? value / whole->sum : 1.0 / whole->values;
}

/* One job's share of one CPU, or what no job was charged with. A job has no track for a CPU in
 * an interval in which it was charged nothing there. */
struct track {
    int cpu;
    int64_t run;        /* the run's key, negated if nested; 0 for the unattributed share */
    const char *job_id; /* NULL for the unattributed share */
    const int64_t *values;
    size_t n_values; /* the first so many columns; the rest are missing */
    bool repeats;    /* other tracks have these amounts by CPU too; this is not stored */
};

/* A nested track is of a run within another, whose own track has these amounts too. */
static inline bool track_is_nested(int64_t run)
{
    return run < 0;
}

static inline int64_t track_key(int64_t run)
{
    return llabs(MAX(run, -INT64_MAX));
}

struct sample {
    int64_t time_us; /* the interval's end, by the wall clock, which may step either way */
    int64_t span_us; /* its length, by the monotonic clock */
    const char *const *columns;
    size_t n_columns;
    uint64_t layout;            /* changes whenever `columns` does */
    const struct track *tracks; /* in any order, each (cpu, run) once */
    size_t n_tracks;
};
