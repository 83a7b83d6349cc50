#include "collectors/events/plan.h"

#include "lib/util/alloc.h"

void event_plan_free(struct event_plan *plan)
{
    if (!plan)
        return;
    for (size_t i = 0; i < plan->n_natives; i++)
        native_release(&plan->natives[i]);
    for (size_t i = 0; i < plan->n_columns; i++) {
        free(plan->columns[i].name);
        free(plan->columns[i].terms);
        free(plan->columns[i].formula);
        free(plan->columns[i].description);
    }
    free(plan->natives);
    free(plan->columns);
    metrics_unref(plan->metrics);
    texts_release(&plan->warnings);
    free(plan);
}

json_t *event_plan_describe(const struct event_plan *plan, size_t index)
{
    const struct event_column *column = &plan->columns[index];
    json_t *events = json_array();
    for (size_t i = 0; i < column->n_terms; i++)
        json_array_append_new(events, native_to_json(&plan->natives[column->terms[i].native]));
    return json_pack("{so so so so}", "name", json_text(column->name), "formula",
                     json_text(column->formula), "description", json_text(column->description),
                     "events", events);
}

struct metric_inputs event_plan_inputs(const struct event_plan *plan,
                                       struct run_counter counters[EVENT_LIMIT])
{
    for (size_t i = 0; i < plan->n_columns; i++)
        counters[i] = (struct run_counter){plan->columns[i].name};
    return (struct metric_inputs){counters, plan->n_columns, .family = plan->family};
}

json_t *event_plan_describe_metrics(const struct event_plan *plan)
{
    struct run_counter counters[EVENT_LIMIT];
    struct metric_inputs inputs = event_plan_inputs(plan, counters);
    json_t *list = json_array();
    for (size_t i = 0; i < metrics_count(plan->metrics); i++) {
        int columns[FORMULA_OPERAND_LIMIT];
        const struct formula *formula = metrics_bind(plan->metrics, i, &inputs, columns);
        const char *reason = metrics_objection(plan->metrics, i, &inputs);
        if (reason)
            formula = metrics_formula(plan->metrics, i, 0);
        if (!formula)
            continue;
        AUTO_FREE char *text = formula_format(formula);
        const char *kind = metrics_kind(plan->metrics, i) == METRIC_COUNTER ? "event" : "metric";
        json_array_append_new(list, json_pack("{so so ss ss*}", "name",
                                              json_text(metrics_name(plan->metrics, i)), "formula",
                                              json_text(text), "kind", kind, "reason", reason));
    }
    return list;
}

void event_plan_explain_metrics(const struct event_plan *plan, struct buf *text)
{
    struct run_counter counters[EVENT_LIMIT];
    struct metric_inputs inputs = event_plan_inputs(plan, counters);
    for (size_t i = 0; i < metrics_count(plan->metrics); i++) {
        const char *reason = metrics_objection(plan->metrics, i, &inputs);
        if (reason)
            buf_printf(text, "%s%s: %s", text->length ? "; " : "", metrics_name(plan->metrics, i),
                       reason);
    }
}
