/* How an application's runtime and energy change with its size. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/json.h"

/* An application's successful, finished runs that have the same tags and configuration. */
struct scaling_group {
    const char *tags; /* as in struct run; NULL for none */
    /* As in struct run, -1 where unknown. Its size is ranks x threads, where one that is unknown
     * counts as 1; with both unknown it is cpu_count, which is otherwise not used. */
    int64_t ranks, threads, nodes, cpu_count;
    int64_t runs;
    double runtime_s;              /* the mean */
    double runtime_stddev_s;       /* or NAN */
    double energy_j[DOMAIN_COUNT]; /* the mean over the runs that measured it; or NAN */
    int64_t unknown_outcomes;      /* how many of the runs are not known to have succeeded */
};

/* The body of /v1/apps/NAME/scaling, from groups in any order:
 *
 *   {app, studies: [{tags, energy_domains, reference, fastest, cheapest, points: [POINT]}]}
 *   POINT: {ranks, threads, nodes, cpus, runs, runtime_s, runtime_stddev_s, speedup, efficiency,
 *           weak_efficiency, core_hours, energy_j}
 *
 * There is a study for each set of tags, with its points by ascending size, which is `cpus`.
 * `reference` (the smallest), `fastest` and `cheapest` (in energy; null if not measured) are copies
 * of points. `energy_j` is the sum of `energy_domains`, the same for the whole study. Groups with
 * no size or no runtime are left out. */
json_t *scaling_json(const char *app, const struct scaling_group *groups, size_t count);
