/* How an application's runtime and energy change with its size. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/json.h"

/* Figures of a whole run, of which a group has the mean. */
enum scaling_total { TOTAL_GIVEN_CPU_S, TOTAL_CPU_S, TOTAL_INSTRUCTIONS, TOTAL_COUNT };

/* NAN if it was not measured, or the run has only some of its nodes. */
double scaling_total(const struct run *run, enum scaling_total total);

/* The run's threads for each rank, counting the workers that its ranks forked if `threads` leaves
 * those out. */
int64_t scaling_threads(const struct run *run);

/* An application's successful, finished runs that have the same tags and configuration. */
struct scaling_group {
    const char *tags; /* as in struct run; NULL for none */
    /* As in struct run, -1 where unknown. Its size is ranks x threads, where one that is unknown
     * counts as 1; with both unknown it is cpu_count, which is otherwise not used. */
    int64_t ranks, threads, nodes, cpu_count;
    int64_t runs;
    double runtime_s;                  /* the mean */
    double runtime_stddev_s;           /* or NAN */
    double energy_j[DOMAIN_COUNT];     /* the mean over the runs that measured it; or NAN */
    int64_t energy_runs[DOMAIN_COUNT]; /* how many those are */
    double totals[TOTAL_COUNT];        /* the mean over the runs that have it; or NAN */
    int64_t unknown_outcomes;          /* how many of the runs are not known to have succeeded */
};

/* The body of /v1/apps/NAME/scaling, from groups in any order:
 *
 *   {app, studies: [{tags, problem, energy_domains, reference, fastest, cheapest, reason, points}]}
 *
 * There is a study for each set of tags, with its points by ascending size. `reference`, `fastest`
 * and `cheapest` are copies of points; the last two are null, with a `reason`, where the points do
 * not compare. docs/analysis.md defines the rest. Groups with no size or runtime are left out. */
json_t *scaling_json(const char *app, const struct scaling_group *groups, size_t count);
