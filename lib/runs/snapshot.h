/* What many runs add up to. Snapshots of separate runs add up to the snapshot of them all. */
#pragma once

#include "lib/events/metrics.h"
#include "lib/runs/moments.h"
#include "lib/util/buf.h"
#include "lib/util/json.h"

/* The order is part of the database's format. */
enum total {
    TOTAL_RUNS,
    TOTAL_RUNTIME_S,
    TOTAL_CPU_S,
    TOTAL_MEASURED_S,
    TOTAL_GIVEN_CORE_S,
    TOTAL_WASTED_CORE_S,
    TOTAL_WASTED_J,
    TOTAL_ENERGY_J,
    TOTAL_METERED_S = TOTAL_ENERGY_J + DOMAIN_COUNT,
    TOTAL_WIDEST_J = TOTAL_METERED_S + DOMAIN_COUNT, /* format 1 ends before this */
    TOTAL_WIDEST_METERED_S,
    TOTAL_RUNS_LACKING_NODES,
    TOTAL_RUNS_OVER_LIMITS,
    TOTAL_COUNT,
};

/* The sums over runs that are alike in what was measured, so that any ratio of them is fair. */
struct snapshot_group {
    bool nested;  /* they ran within other jobs, which have their figures too */
    bool claimed; /* as run_is_claimed() */
    enum cpu_family family;
    double totals[TOTAL_COUNT];
    struct run_counter *counters; /* each coverage is a time: the sum of coverage x runtime */
    size_t n_counters;
};

/* How one figure varies over finished runs. */
struct spread {
    char *name; /* "runtime_s", "metrics.ipc" */
    struct moments moments;
    double least, most;
};

/* A zeroed one is empty. */
struct snapshot {
    double running;
    double lost;               /* their figures are partial, and are in no sum */
    int64_t first_us, last_us; /* the starts of the first and last run; 0 with no run */
    struct snapshot_group *groups;
    size_t n_groups;
    struct spread *spreads;
    size_t n_spreads;
    bool without_spreads; /* set while it is empty, where they are not wanted */
};

void snapshot_release(struct snapshot *snapshot);
#define AUTO_SNAPSHOT __attribute__((cleanup(snapshot_release)))

void snapshot_add_run(struct snapshot *snapshot, const struct run *run);

/* Appends the stored form. */
void snapshot_encode(const struct snapshot *snapshot, struct buf *out);

/* The same for the snapshot of one run. */
void snapshot_encode_run(const struct run *run, struct buf *out);

/* Adds a snapshot in that form; false, after adding some of it, if it is damaged. */
bool snapshot_add_encoded(struct snapshot *snapshot, const void *data, size_t size);

/* A few bytes with what applications are ranked by: whether the ended run was lost or nested, its
 * runtime, CPU time, given core time and widest energy. Adding them leaves its other totals NAN. */
void snapshot_encode_brief(const struct run *run, struct buf *out);
bool snapshot_add_brief(struct snapshot *snapshot, int64_t start_us, const void *data, size_t size);

/* The sum over the runs that measured it and ran within no other; or NAN. */
double snapshot_total(const struct snapshot *snapshot, enum total total);

/* Of two totals, over the runs that have both; a ratio is none the worse for nested ones. */
double snapshot_ratio(const struct snapshot *snapshot, int dividend, int divisor);

/* Only its sums; those of the nested runs where it has no others. */
json_t *snapshot_sums_to_json(const struct snapshot *snapshot, const struct metrics *metrics);

/* The body of /v1/apps/NAME. */
json_t *snapshot_to_json(const struct snapshot *snapshot, const char *app,
                         const struct metrics *metrics);
