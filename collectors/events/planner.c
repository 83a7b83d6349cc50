#include "collectors/events/planner.h"

#include <malloc.h>

#include "collectors/events/bundles.h"
#include "collectors/events/selection.h"
#include "lib/util/alloc.h"

struct builder {
    struct event_plan *plan;
    struct error *error;
};

static int too_many(struct builder *builder)
{
    return FAIL(builder->error, E2BIG, "the event list needs over %d events; shorten it",
                EVENT_LIMIT);
}

/* The index of the plan's native with that encoding, which is copied in if it is new. */
static int add_native(struct builder *builder, const struct native_event *native)
{
    struct event_plan *plan = builder->plan;
    for (size_t i = 0; i < plan->n_natives; i++)
        if (native_same(&plan->natives[i], native))
            return (int)i;
    if (plan->n_natives == EVENT_LIMIT)
        return too_many(builder);
    struct native_event *copy = APPEND(plan->natives, plan->n_natives);
    *copy = (struct native_event){xstrdup(native->name), native->kind,
                                  .reason = xstrdup(native->reason)};
    for (size_t i = 0; i < native->n_codes; i++) {
        struct event_code *code = APPEND(copy->codes, copy->n_codes);
        *code = native->codes[i];
        if (code->cpus)
            code->cpus = xmemdup(code->cpus, 1, sizeof(*code->cpus));
    }
    return (int)plan->n_natives - 1;
}

static bool has_column(const struct event_plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->n_columns; i++)
        if (streq(plan->columns[i].name, name))
            return true;
    return false;
}

struct column_source {
    const char *name, *formula, *description;
    const struct encoding *natives;
    const double *weights;
    size_t count;
};

static int add_column(struct builder *builder, const struct column_source *source)
{
    struct event_plan *plan = builder->plan;
    if (has_column(plan, source->name))
        return 0;
    if (plan->n_columns == EVENT_LIMIT)
        return too_many(builder);
    struct event_column *column = APPEND(plan->columns, plan->n_columns);
    *column = (struct event_column){xstrdup(source->name), .formula = xstrdup(source->formula),
                                    .description = xstrdup(source->description)};
    for (size_t i = 0; i < source->count; i++) {
        int native = add_native(builder, &source->natives[i].event);
        if (native < 0)
            return native;
        *APPEND(column->terms, column->n_terms) =
            (struct event_term){native, source->weights[i] * source->natives[i].scale};
    }
    return 0;
}

static int add_native_column(struct builder *builder, const struct encoding *native)
{
    const char *name = native->event.name;
    return add_column(
        builder, &(struct column_source){name, name, native->description, native, &(double){1}, 1});
}

/* A column's terms are read together: all on the node, or all in one turn of a CPU's PMU. */
static bool fits_one_column(const struct resolved *resolved)
{
    size_t uncore = 0, hardware = 0, offcore = 0;
    for (size_t i = 0; i < resolved->n_natives; i++) {
        const struct native_event *native = &resolved->natives[i].event;
        bool core = native->kind == NATIVE_HARDWARE && native->n_codes;
        uncore += native->kind == NATIVE_UNCORE;
        hardware += core;
        offcore += core && native->codes->config1;
    }
    if (uncore)
        return uncore == resolved->n_natives;
    return hardware <= BUNDLE_LIMIT && offcore <= BUNDLE_OFFCORE_LIMIT;
}

/* A short weighted sum is recorded itself; anything else is computed from its operands' totals. */
static int add_resolved(struct builder *builder, const char *name, struct resolved *resolved)
{
    double weights[FORMULA_OPERAND_LIMIT];
    if (fits_one_column(resolved) && formula_weights(&resolved->formula, weights)) {
        AUTO_FREE char *formula = formula_format(&resolved->formula);
        return add_column(builder,
                          &(struct column_source){name, formula, resolved->description,
                                                  resolved->natives, weights, resolved->n_natives});
    }
    for (size_t i = 0; i < resolved->n_natives; i++) {
        int result = add_native_column(builder, &resolved->natives[i]);
        if (result < 0)
            return result;
    }
    metrics_define(builder->plan->metrics, name, METRIC_COUNTER, &resolved->formula);
    return 0;
}

static void put_node_columns_last(struct event_plan *plan)
{
    for (size_t i = 0; i < plan->n_columns; i++) {
        struct event_column column = plan->columns[i];
        if (column.n_terms && plan->natives[column.terms[0].native].kind == NATIVE_UNCORE)
            continue;
        struct event_column *slot = &plan->columns[plan->n_cpu_columns++];
        memmove(slot + 1, slot, (&plan->columns[i] - slot) * sizeof(*slot));
        *slot = column;
    }
}

static int select_events(const char *list, const struct event_options *options,
                         struct selection *selection, struct event_plan *plan, struct error *error)
{
    AUTO_TEXTS struct texts names = {0};
    AUTO(catalog_free) struct catalog *catalog = NULL;
    int result = names_split(list, &names, error);
    if (result < 0 || (result = catalog_open(options, NULL, &catalog, error)) < 0)
        return result;
    if (!names.count)
        return FAIL(error, EINVAL, "the event list is empty");
    plan->family = catalog->machine.family;
    for (size_t i = 0; result == 0 && i < names.count; i++)
        result = selection_add(selection, catalog, names.items[i], error);
    for (size_t i = 0; i < catalog->definitions.problems.count; i++)
        texts_add(&plan->warnings, catalog->definitions.problems.items[i]);
    return result;
}

static int fill_plan(struct event_plan *plan, const char *list, const struct event_options *options,
                     struct error *error)
{
    AUTO_SELECTION struct selection selection = {0};
    struct builder builder = {plan, error};
    int result = select_events(list, options, &selection, plan, error);
    for (size_t i = 0; result == 0 && i < selection.n_events; i++)
        result = add_resolved(&builder, selection.events[i].name, &selection.events[i].resolved);
    if (result < 0)
        return result;
    for (size_t i = 0; i < selection.n_metrics; i++)
        metrics_define(plan->metrics, selection.metrics[i].name, METRIC_FIGURE,
                       &selection.metrics[i].formula);
    metrics_link(plan->metrics, plan->family);
    put_node_columns_last(plan);
    bundles_assign(plan);
    return 0;
}

int event_plan_build(const char *list, const struct event_options *options,
                     struct event_plan **plan, struct error *error)
{
    AUTO(event_plan_free) struct event_plan *built = xcalloc(1, sizeof(*built));
    built->metrics = metrics_builtin();
    int result = fill_plan(built, list, options, error);
    /* A vendor's event tables are megabytes of small blocks, which free() alone would keep resident
     * for the life of the daemon. */
    malloc_trim(0);
    if (result == 0)
        *plan = TAKE(built);
    return result;
}
