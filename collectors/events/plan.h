/* From the names that a user asked for to the counters that must be opened. Nothing is opened
 * here: whether the machine has an event is learnt by trying. */
#pragma once

#include "lib/events/metrics.h"
#include "lib/events/names.h"
#include "lib/util/cpus.h"
#include "lib/util/json.h"

#define DEFAULT_EVENTS                                                                             \
    "cycles,instructions,cache-references,cache-misses,context-switches,cpu-migrations,page-"      \
    "faults"

/* The most natives, and the most columns, in one plan. */
#define EVENT_LIMIT 128

/* One way to open a native event. */
struct event_code {
    uint32_t type;
    uint64_t config, config1, config2;
    bool exclude_user, exclude_kernel, exclude_hv;
    struct cpus *cpus; /* where it applies (a hybrid PMU's CPUs, an uncore mask); NULL for all */
};

enum native_kind {
    NATIVE_SOFTWARE, /* per CPU, and takes no PMU counter: software, msr, tracepoints */
    NATIVE_HARDWARE, /* per CPU, on the core PMU; the first code that applies to a CPU is used */
    NATIVE_UNCORE,   /* node-wide: every code is opened on each of its CPUs and all are summed */
};

struct native_event {
    char *name;
    enum native_kind kind;
    struct event_code *codes;
    size_t n_codes; /* 0 where this machine cannot encode it */
    char *reason;   /* why not */
    int bundle;     /* natives with the same number should be on the PMU at the same time */
};

struct event_term {
    size_t native;
    double weight;
};

/* What is recorded: a weighted sum of natives, so that it adds up over time and CPUs. */
struct event_column {
    char *name; /* as the user gave it */
    struct event_term *terms;
    size_t n_terms;
    char *formula, *description;
};

struct event_plan {
    struct native_event *natives; /* each distinct encoding once */
    size_t n_natives;
    struct event_column *columns; /* those counted per CPU first, then the node-wide ones */
    size_t n_columns, n_cpu_columns;
    /* Built-in and group metrics, and requested events that are no weighted sums (ratios) or
     * too long for one turn on the PMU, whose operands have columns of their own. */
    struct metrics *metrics;
    struct texts warnings; /* to log: the unusable lines of the definition files */
};

struct event_options {
    int sys_fd;              /* /sys, or a saved copy */
    int proc_fd;             /* /proc, or a saved copy */
    const char *definitions; /* comma-separated PAPI files, vendor files or folders; or NULL */
    const char *group_dir;   /* a site's own groups; may be NULL or absent */
};

/* Fails, naming it and the nearest names, on a name that is no event, preset or group at all. */
int event_plan_build(const char *list, const struct event_options *options,
                     struct event_plan **plan, struct error *error);
void event_plan_free(struct event_plan *plan);
DEFINE_AUTO(struct event_plan *, event_plan_free)

/* [{name, formula, kind}] for the metrics that apply to these columns. The kind is "metric", or
 * "event" for a requested event that is computed from columns. */
json_t *event_plan_describe_metrics(const struct event_plan *plan);

/* {name, formula, description, events: [{name, type, config, config1}]}; the description says
 * which of this CPU's events backs a generic name. */
json_t *event_plan_describe(const struct event_plan *plan, size_t column);
