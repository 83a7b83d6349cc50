/* What the rules behind findings share. findings.c lists them in their order. */
#pragma once

#include "lib/analysis/findings.h"
#include "lib/runs/figures.h"
#include "lib/text/answer.h"

/* Comparisons with NAN are false, so each rule asks whether its fault is present, and an
 * unmeasured input answers no. */
struct facts {
    const struct run *run;
    const struct metrics *metrics;
    const struct bandwidth *matrix;
    struct metric_inputs inputs;
    double time_s;       /* during which CPU time was measured */
    double given;        /* CPUs */
    double active;       /* the mean number of threads running */
    double wanted;       /* the mean number running or waiting for a CPU */
    double utilization;  /* of the CPUs given */
    double foreign;      /* the share of those CPUs that others used */
    const json_t *found; /* by the rules before this one */
};

struct finding {
    struct buf summary; /* a clause for the verdict; if empty, the message's first sentence */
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

/* Whether an earlier rule found that. Advice must not go against a cause that is known. */
static inline bool found(const struct facts *facts, const char *code)
{
    return findings_find(facts->found, code);
}

/* Whether the run has the fault. A rule writes to its finding only if it returns true. */
typedef bool finding_rule(const struct facts *facts, struct finding *finding);

/* contention.c */
finding_rule rule_throttled, rule_stacked_threads, rule_noisy_neighbour;
bool is_throttled(const struct facts *facts);
bool is_stacked(const struct facts *facts);

/* limits.c */
finding_rule rule_out_of_memory, rule_time_limit, rule_unused_memory;

/* waiting.c */
#define LONG_STALL_S 1800 /* is a stall however long the run */
finding_rule rule_stalled, rule_io_bound;
/* Whether neither its CPUs, its GPUs nor its storage had work to speak of. */
bool hardly_ran(const struct facts *facts);
/* Whether it has a stall that lasted to its end, or lasts still. */
bool hung(const struct facts *facts);
/* Whether an earlier finding explains why it left CPUs and GPUs idle. */
bool was_held_up(const struct facts *facts);

/* spinning.c */
finding_rule rule_stalled_in_mpi, rule_mpi_wait, rule_thread_wait;
/* Of its CPU time, that in MPI and threading runtimes; 0 without enough samples. */
double spinning_share(const struct run *run);

/* idleness.c */
finding_rule rule_idle_nodes, rule_idle_gpus, rule_serial_phase, rule_idle_cpus;

/* imbalance.c */
finding_rule rule_imbalance;
bool threads_are_imbalanced(const struct facts *facts);

/* locality.c */
finding_rule rule_migrating_threads, rule_remote_memory, rule_memory_bound;

/* node_health.c */
finding_rule rule_slow_node;

/* history.c */
finding_rule rule_slower_than_usual;
