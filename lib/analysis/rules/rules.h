/* What the rules behind findings share. findings.c lists them in their order. */
#pragma once

#include "lib/analysis/bandwidth.h"
#include "lib/runs/figures.h"
#include "lib/text/answer.h"

/* Comparisons with NAN are false, so each rule asks whether its fault is present, and an
 * unmeasured input answers no. */
struct facts {
    const struct run *run;
    const struct metrics *metrics;
    const struct bandwidth *matrix;
    struct metric_inputs inputs;
    double time_s;      /* during which CPU time was measured */
    double given;       /* CPUs */
    double active;      /* the mean number of threads running */
    double wanted;      /* the mean number running or waiting for a CPU */
    double utilization; /* of the CPUs given */
    double foreign;     /* the share of those CPUs that others used */
};

struct finding {
    struct buf message, advice;
    json_t *evidence;
};

static inline double known(int64_t integer)
{
    return integer >= 0 ? (double)integer : NAN;
}

static inline void cite(struct finding *finding, const char *name, double value)
{
    json_put(finding->evidence, name, json_exact(value));
}

/* Whether the run has the fault. A rule writes to its finding only if it returns true. */
typedef bool finding_rule(const struct facts *facts, struct finding *finding);

/* contention.c */
finding_rule rule_throttled, rule_stacked_threads, rule_noisy_neighbour;
bool is_throttled(const struct facts *facts);
bool is_stacked(const struct facts *facts);

/* idleness.c */
finding_rule rule_idle_cpus;

/* imbalance.c */
finding_rule rule_imbalance;

/* locality.c */
finding_rule rule_migrating_threads, rule_remote_memory, rule_memory_bound;

/* history.c */
finding_rule rule_slower_than_usual;
