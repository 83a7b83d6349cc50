#include "collectors/events/bundles.h"

/* A set of natives, by index. */
struct members {
    bool has[EVENT_LIMIT];
};

static void add_column(const struct event_plan *plan, size_t column, struct members *members)
{
    for (size_t i = 0; i < plan->columns[column].n_terms; i++) {
        size_t index = plan->columns[column].terms[i].native;
        if (plan->natives[index].kind == NATIVE_HARDWARE && plan->natives[index].n_codes)
            members->has[index] = true;
    }
}

/* Makes one bundle of two, if it fits. */
static bool merge(struct event_plan *plan, int a, int b)
{
    int size = 0, offcore = 0;
    for (size_t i = 0; i < plan->n_natives; i++)
        if (plan->natives[i].bundle == a || plan->natives[i].bundle == b) {
            size++;
            offcore += plan->natives[i].codes[0].config1 != 0;
        }
    if (size > BUNDLE_LIMIT || offcore > BUNDLE_OFFCORE_LIMIT)
        return false;
    for (size_t i = 0; i < plan->n_natives; i++)
        if (plan->natives[i].bundle == b)
            plan->natives[i].bundle = a;
    return true;
}

static void gather(struct event_plan *plan, const struct members *members)
{
    for (size_t i = 0; i < plan->n_natives; i++)
        for (size_t k = 0; members->has[i] && k < i; k++)
            if (members->has[k] && merge(plan, plan->natives[k].bundle, plan->natives[i].bundle))
                break;
}

static void gather_metric(struct event_plan *plan, size_t metric,
                          const struct metric_inputs *inputs)
{
    int columns[FORMULA_OPERAND_LIMIT];
    const struct formula *formula = metrics_bind(plan->metrics, metric, inputs, columns);
    struct members members = {0};
    for (size_t i = 0; formula && i < formula->n_operands; i++)
        if (columns[i] >= 0)
            add_column(plan, columns[i], &members);
    gather(plan, &members);
}

static void renumber(struct event_plan *plan)
{
    int numbers[EVENT_LIMIT] = {0}, count = 0;
    for (size_t i = 0; i < plan->n_natives; i++) {
        int *number = &numbers[plan->natives[i].bundle];
        if (!*number)
            *number = ++count;
        plan->natives[i].bundle = *number - 1;
    }
}

void bundles_assign(struct event_plan *plan)
{
    for (size_t i = 0; i < plan->n_natives; i++)
        plan->natives[i].bundle = (int)i;
    for (size_t i = 0; i < plan->n_columns; i++) {
        struct members members = {0};
        add_column(plan, i, &members);
        gather(plan, &members);
    }
    /* What the user defined comes before the built-in metrics, which are listed by importance. */
    struct run_counter counters[EVENT_LIMIT];
    struct metric_inputs inputs = event_plan_inputs(plan, counters);
    AUTO(metrics_unref) struct metrics *builtin = metrics_builtin();
    size_t count = metrics_count(plan->metrics), first = metrics_count(builtin);
    for (size_t i = 0; i < count; i++)
        gather_metric(plan, (first + i) % count, &inputs);
    renumber(plan);
}
