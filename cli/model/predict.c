#include "cli/model/predict.h"

#include "cli/model/implausible.h"

#define MAX_WARNINGS 1000

/* The model whose target is that input, as a runtime may be the duration; or NULL. */
static const struct model *model_of_input(const struct model_set *set, int input)
{
    return input < 0 ? NULL : model_of_target(set, set->inputs[input].name);
}

void predict_want(const struct model_set *set, const struct model *model, struct input_table *table)
{
    for (int i = 0; i < (int)set->n_inputs; i++)
        input_table_want(table, set->inputs[i].name, set->inputs[i].role)->optional =
            model_of_input(set, i) || !model_uses(set, model, i);
}

static void convert_frequencies(const struct model_input *input, struct input_table *table,
                                double *values)
{
    bool noted = false;
    for (size_t row = 0; row < table->n_rows; row++) {
        double given = values[row], as_trained = given * input->unit;
        values[row] = model_match_frequency(input, as_trained);
        if (noted || isnan(given) || values[row] == as_trained)
            continue;
        add_note(&table->notes, "%s is in another unit than in the fit: %.10g%s was read as %g GHz",
                 input->name, given, input_table_line(table, row, "first in").text, values[row]);
        noted = true;
    }
}

static void explain_missing(const struct model_set *set, const struct model *model,
                            const double *row, struct buf *why)
{
    for (int i = 0; i < (int)set->n_inputs; i++)
        if (isnan(row[i]) && model_uses(set, model, i))
            buf_printf(why, "%s%s has no value", why->length ? "; " : "", set->inputs[i].name);
}

json_t *predict_table(const struct model_set *set, const struct model *model,
                      struct input_table *table)
{
    implausible_values(table);
    int frequency = set->role[INPUT_FREQUENCY];
    if (frequency >= 0)
        convert_frequencies(&set->inputs[frequency], table, table->columns[frequency].values);
    double row[MODEL_MAX_INPUTS];
    int duration = set->role[INPUT_DURATION];
    const struct model *runtime = model_of_input(set, duration);
    json_t *predictions = json_array(), *outside = json_array(), *warnings = json_array();
    AUTO_BUF struct buf why = {0};
    size_t unsound = 0;
    for (size_t at = 0; at < table->n_rows; at++) {
        for (size_t i = 0; i < set->n_inputs; i++)
            row[i] = table->columns[i].values[at];
        if (runtime && isnan(row[duration]))
            row[duration] = model_predict(set, runtime, row);
        double value = model_predict(set, model, row);
        buf_clear(&why);
        json_array_append_new(predictions, json_figure(value));
        json_array_append_new(outside, json_boolean(model_is_outside(set, model, row, &why)));
        if (isnan(value))
            explain_missing(set, model, row, &why);
        if (why.length && ++unsound <= MAX_WARNINGS)
            json_array_append_new(warnings, json_pack("{sI sI so}", "row", (json_int_t)at, "line",
                                                      (json_int_t)table->lines[at], "message",
                                                      json_text(why.data)));
    }
    if (unsound > MAX_WARNINGS)
        add_note(&table->notes, "%zu rows have a warning, and only the first %d are given", unsound,
                 MAX_WARNINGS);
    return json_pack("{so so so so so}", "target", json_text(model->target), "predictions",
                     predictions, "outside_range", outside, "warnings", warnings, "notes",
                     table->notes ? json_incref(table->notes) : json_array());
}
