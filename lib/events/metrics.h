/* Figures derived from totals: of a run, of a snapshot, or of one interval. */
#pragma once

#include "lib/events/formula.h"
#include "lib/runs/run.h"

/* Compiled definitions. Immutable, so any thread may evaluate them; counted by reference. */
struct metrics;

struct metric_inputs {
    const struct run_counter *counters; /* coverage is not used */
    size_t n_counters;
    double runtime_s, cpu_s;
    double cpu_count; /* the CPUs that were given */
    double energy_j[DOMAIN_COUNT];
    enum cpu_family family; /* a built-in metric uses no counter that means something else there */
};

enum metric_kind {
    METRIC_FIGURE,  /* shown under "metrics" */
    METRIC_COUNTER, /* a requested event that is no plain sum of others; shown under "counters" */
};

/* The built-in metrics alone, without those of a daemon's event list. */
struct metrics *metrics_builtin(void);
struct metrics *metrics_ref(struct metrics *metrics);
void metrics_unref(struct metrics *metrics);
DEFINE_AUTO(struct metrics *, metrics_unref)

/* Adds one, or replaces the one of that name, before the set is shared. Takes the formula. */
void metrics_define(struct metrics *metrics, const char *name, enum metric_kind kind,
                    struct formula *formula);

/* After the last definition: lets figures use the METRIC_COUNTER events, which no input holds. */
void metrics_link(struct metrics *metrics, enum cpu_family family);

/* Whether a formula's operand of this name is a figure of the run ("runtime_s"), not a counter. */
bool metrics_is_figure(const char *name);

size_t metrics_count(const struct metrics *metrics);
const char *metrics_name(const struct metrics *metrics, size_t index);
enum metric_kind metrics_kind(const struct metrics *metrics, size_t index);

/* The index of the first of that name, in any case; or -1. */
long metrics_find(const struct metrics *metrics, const char *name);

/* One of its formulas, which are for different counters; NULL past the last. */
const struct formula *metrics_formula(const struct metrics *metrics, size_t index, size_t form);

/* Whether to show it at all: "ipc", "frequency_ghz" and "cpu_utilization" always, the others
 * where the inputs list their counters, measured or not. */
bool metrics_apply(const struct metrics *metrics, size_t index, const struct metric_inputs *inputs);

/* NAN where an operand is missing or a divisor is zero. */
double metrics_eval(const struct metrics *metrics, size_t index,
                    const struct metric_inputs *inputs);

/* The formula that it would use for these inputs, and for each operand the index of its counter,
 * or -1 for a figure. NULL where the counters are not all listed, or cannot serve. */
const struct formula *metrics_bind(const struct metrics *metrics, size_t index,
                                   const struct metric_inputs *inputs,
                                   int counters[FORMULA_OPERAND_LIMIT]);

/* Why the listed counters cannot serve it on this family of CPUs, or NULL. */
const char *metrics_objection(const struct metrics *metrics, size_t index,
                              const struct metric_inputs *inputs);

/* The same for the operands of one of its formulas, as they are written. */
const char *metrics_form_objection(const struct metrics *metrics, size_t index, size_t form,
                                   enum cpu_family family);

/* The value that a formula's operand of this name has: a figure's or a counter's; or NAN. */
double metrics_operand(const char *name, const struct metric_inputs *inputs);

/* metrics_eval() by name; NAN for an unknown name too. */
double metrics_value(const struct metrics *metrics, const char *name,
                     const struct metric_inputs *inputs);

/* What a counter stands for, under any of its usual names ("cycles", "PAPI_TOT_CYC", ...). */
enum counter_role {
    ROLE_NONE,
    ROLE_CPU_CYCLES,
    ROLE_INSTRUCTIONS,
    ROLE_CACHE_MISSES, /* of a level that depends on the CPU */
    ROLE_LAST_LEVEL_MISSES,
};
enum counter_role counter_role(const char *name);
