/* The counters that must be opened, and the columns that are recorded from them. */
#pragma once

#include "collectors/events/native.h"
#include "lib/events/metrics.h"
#include "lib/events/names.h"
#include "lib/util/buf.h"
#include "lib/util/json.h"

#define DEFAULT_EVENTS                                                                             \
    "cycles,instructions,cache-references,cache-misses,context-switches,cpu-migrations,page-"      \
    "faults"

/* The most natives, and the most columns, in one plan. */
#define EVENT_LIMIT 128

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
    enum cpu_family family;
    struct native_event *natives; /* each distinct encoding once */
    size_t n_natives;
    struct event_column *columns; /* those counted per CPU first, then the node-wide ones */
    size_t n_columns, n_cpu_columns;
    /* Built-in and group metrics, and requested events that are no weighted sums (ratios) or
     * too long for one turn on the PMU, whose operands have columns of their own. */
    struct metrics *metrics;
    struct texts warnings; /* to log: the unusable lines of the definition files */
};

void event_plan_free(struct event_plan *plan);
DEFINE_AUTO(struct event_plan *, event_plan_free)

/* Inputs that list the columns, in `counters`, without any figure. */
struct metric_inputs event_plan_inputs(const struct event_plan *plan,
                                       struct run_counter counters[EVENT_LIMIT]);

/* [{name, formula, kind, reason}] for the metrics that apply to these columns. The kind is
 * "metric", or "event" for a requested event that is computed from columns. There is a reason where
 * the columns mean something else on this CPU. */
json_t *event_plan_describe_metrics(const struct event_plan *plan);

/* Adds a clause, after "; " where there is text, for each metric that has such a reason. */
void event_plan_explain_metrics(const struct event_plan *plan, struct buf *text);

/* {name, formula, description, events: [{name, type, config, config1}]}; the description says
 * which of this CPU's events backs a generic name. */
json_t *event_plan_describe(const struct event_plan *plan, size_t column);
