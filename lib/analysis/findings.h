/* Why a run was slow or wasteful. These functions use the run's scalar members and counters alone,
 * so its parts need not be loaded. */
#pragma once

#include "lib/analysis/bandwidth.h"
#include "lib/events/metrics.h"
#include "lib/util/json.h"

/* A new array [{code, summary, message, advice, evidence}], where `evidence` is an object of the
 * figures behind the finding. It is empty for a healthy or very short run, and has no finding whose
 * inputs were not measured. `matrix` may be NULL; pass it only for runs of its own machine. */
json_t *findings_json(const struct run *run, const struct metrics *metrics,
                      const struct bandwidth *matrix);

/* The item of that array with that code, or NULL. */
const json_t *findings_find(const json_t *findings, const char *code);

/* Evidence under these names is what the next run should ask for. CPUs are in all; memory and GPUs
 * are for each node. */
#define SUGGESTED_NODES "suggested_nodes"
#define SUGGESTED_CPUS "suggested_cpus"
#define SUGGESTED_GPUS "suggested_node_gpus"
#define SUGGESTED_MEMORY "suggested_node_memory_bytes"
#define SUGGESTED_TIME "suggested_time_s"

/* The first such figure among the findings, or NAN. */
double findings_suggestion(const json_t *findings, const char *name);

/* The share of its CPUs that a run used, from 0 to 1, or NAN. The spare hardware thread of a busy
 * core counts as used. */
double run_cpu_share(const struct run *run);

/* What a run held and did not use. Waste adds up over runs; NAN where it was not measured. */
struct waste {
    double core_s;   /* the CPU time that it was given, less run_cpu_share() of it */
    double energy_j; /* the same share of its package and DRAM energy, or else of its node's */
    double gpu_s;    /* the time that its GPUs were idle, summed over them */
    double gpu_j;    /* the same share of their energy */
};
struct waste run_waste(const struct run *run);
