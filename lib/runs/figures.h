/* The members that runs, snapshots and points in time share: counters and their ratios. */
#pragma once

#include "lib/events/metrics.h"
#include "lib/util/json.h"

/* Points into the run. */
struct metric_inputs run_inputs(const struct run *run);
double run_power(const struct run *run, enum domain domain);

/* The value of the first measured counter in that role, or NAN. */
double inputs_role_value(const struct metric_inputs *inputs, enum counter_role role);

/* These take `count` groups of runs, each alike in what was measured. They sum what each group has,
 * and take a ratio over those groups alone that have all its operands. Derived counters count as
 * counters. `metrics` may be NULL for the first. */
json_t *figures_counters(const struct metrics *metrics, const struct metric_inputs *groups,
                         size_t count);
json_t *figures_per_cycle(const struct metrics *metrics, const struct metric_inputs *groups,
                          size_t count);
json_t *figures_metrics(const struct metrics *metrics, const struct metric_inputs *groups,
                        size_t count);

/* Whether that derived counter fails to double when all that `like` lists does, and so has no sum
 * over runs or nodes. In JSON it is never an integer. */
bool figures_is_ratio(const struct metrics *metrics, size_t index,
                      const struct metric_inputs *like);

/* The member "covered": for cpu_s, energy_total_j, package_j, dram_j, node_j and gpu_j, the share
 * of the runtime that the figure covers. Each time is NAN where its figure is missing. */
json_t *figures_covered(double runtime_s, double measured_s, double metered_total_s,
                        const double metered_s[DOMAIN_COUNT]);

/* From 0 to 1, or null. */
json_t *json_share(double part, double whole);

/* {package, dram, node, gpu}. */
json_t *figures_domains(const double values[DOMAIN_COUNT]);

/* Names what is missing of `cpu_s` and the object's counters and energy_j; null if nothing is. */
json_t *figures_reason(const json_t *object, double cpu_s);

/* Adds counters, metrics, energy_j, power_w and, in place of a missing one, a reason. */
void figures_add_run(json_t *object, const struct run *run, const struct metrics *metrics);

/* An integer where the value is one, so that nothing is rounded; null for NAN. */
json_t *json_exact(double value);

/* Null for -1. */
json_t *json_known(int64_t value);

/* Sets a member whose name is known to be valid UTF-8, and takes the value. */
static inline void json_put(json_t *object, const char *name, json_t *value)
{
    json_object_set_new_nocheck(object, name, value);
}
