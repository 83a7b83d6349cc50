#include "cli/model/show.h"

#include "cli/output/print.h"
#include "lib/text/figures.h"
#include "lib/text/text_table.h"

/* A model file may come from anywhere, and its reports are not checked. */
static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_get_text(object, key);
    return text ? text : "-";
}

static struct shown number_of(const json_t *object, const char *key)
{
    return show_number(json_get_figure(object, key));
}

static struct shown percent_of(const json_t *object, const char *key)
{
    return show_percent(json_get_figure(object, key) / 100);
}

static struct shown change_of(const json_t *object, const char *key)
{
    struct shown shown = {"-"};
    if (!isnan(json_get_figure(object, key)))
        snprintf(shown.text, sizeof(shown.text), "%+.1f%%", json_get_figure(object, key));
    return shown;
}

void show_notes(FILE *out, const json_t *notes, const char *lead)
{
    for (size_t i = 0; i < json_array_size(notes); i++)
        if (json_is_string(json_array_get(notes, i)))
            print_wrapped(out, lead, json_string_value(json_array_get(notes, i)));
}

static void show_ranking(const json_t *ranking)
{
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, "COUNTER\t>SHARE\t>IF +10%");
    for (size_t i = 0; i < json_array_size(ranking); i++) {
        const json_t *entry = json_array_get(ranking, i);
        const json_t *others = json_object_get(entry, "stands_for");
        const char *other = json_string_value(json_array_get(others, 0));
        if (other)
            table_cellf(&table, "%s (with %s%s)", text_of(entry, "counter"), other,
                        json_array_size(others) > 1 ? " and more" : "");
        else
            table_cell(&table, text_of(entry, "counter"));
        table_cell(&table, percent_of(entry, "share_percent").text);
        table_cell(&table, change_of(entry, "effect_percent").text);
    }
    if (json_array_size(ranking))
        table_print(&table, stdout);
}

static void show_terms(const json_t *model)
{
    const json_t *terms = json_object_get(model, "terms");
    const char *times = json_get_text(model, "times");
    bool product = json_is_true(json_object_get(model, "product"));
    print_line(stdout, "  = %s%s%sthe sum of", times ? times : "", times ? " times " : "",
               product ? "exp of " : "");
    AUTO_TABLE struct table table = {.indent = "    "};
    table_columns(&table, ">\t");
    for (size_t i = 0; i < json_array_size(terms); i++) {
        table_cellf(&table, "%.6g", json_get_figure(json_array_get(terms, i), "coefficient"));
        const char *formula = text_of(json_array_get(terms, i), "formula");
        table_cellf(&table, "* %s%s", product && !streq(formula, "1") ? "ln " : "", formula);
    }
    table_print(&table, stdout);
    const json_t *guide = json_object_get(model, "guide");
    if (guide)
        print_line(stdout, "  held within %.3g to %.3g times a guide of the rate form",
                   json_get_figure(guide, "least_ratio"), json_get_figure(guide, "most_ratio"));
}

static void show_model(const json_t *model, bool formulas)
{
    const json_t *validation = json_object_get(model, "validation");
    print_line(stdout, "%s: %s form, from %.0f rows of %s to %s", text_of(model, "target"),
               text_of(model, "form"), json_get_figure(model, "rows"),
               number_of(model, "least").text, number_of(model, "most").text);
    print_wrapped(stdout, "  Form: ", text_of(model, "about"));
    if (json_get_figure(model, "rate_percent") > 0)
        print_line(
            stdout,
            "  Averaged with the rate form, which did about as well and has %s of the weight",
            percent_of(model, "rate_percent").text);
    print_line(stdout, "  Error on held-out %s: %s (median %s); predicting the mean gives %s",
               text_of(validation, "held_out"), percent_of(model, "error_percent").text,
               percent_of(model, "median_error_percent").text,
               percent_of(model, "mean_error_percent").text);
    show_ranking(json_object_get(model, "ranking"));
    if (formulas)
        show_terms(model);
    show_notes(stdout, json_object_get(model, "notes"), "  Note: ");
    putchar('\n');
}

void show_models(const json_t *document, bool formulas)
{
    const json_t *models = json_object_get(document, "models");
    for (size_t i = 0; i < json_array_size(models); i++)
        show_model(json_array_get(models, i), formulas);
    if (json_is_object(json_object_get(document, "cycles")))
        show_model(json_object_get(document, "cycles"), formulas);

    const json_t *inputs = json_object_get(document, "inputs");
    AUTO_TABLE struct table table = {0};
    table_columns(&table, "TRAINED ON\t>FROM\t>TO\t>TYPICAL");
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const json_t *input = json_array_get(inputs, i);
        table_cellf(&table, "%s%s", text_of(input, "name"),
                    streq(text_of(input, "role"), "frequency") ? " (f, GHz)" : "");
        table_cell(&table, number_of(input, "least").text);
        table_cell(&table, number_of(input, "most").text);
        table_cell(&table, number_of(input, "typical").text);
    }
    table_print(&table, stdout);
    show_notes(stdout, json_object_get(document, "notes"), "Note: ");
}

void show_predictions(const json_t *answer, const struct input_table *input)
{
    const json_t *warnings = json_object_get(answer, "warnings");
    AUTO_TABLE struct table table = {0};
    table_column(&table, "LINE", true);
    table_column(&table, text_of(answer, "target"), true);
    table_column(&table, json_array_size(warnings) ? "WARNING" : "", false);
    for (size_t row = 0, warned = 0; row < input->n_rows; row++) {
        const json_t *value = json_array_get(json_object_get(answer, "predictions"), row);
        table_cellf(&table, "%zu", input->lines[row]);
        if (json_is_number(value))
            table_cellf(&table, "%.6g", json_number_value(value));
        else
            table_cell(&table, NULL);
        if (json_get_figure(json_array_get(warnings, warned), "row") == (double)row)
            table_cell(&table, text_of(json_array_get(warnings, warned++), "message"));
        else if (json_is_true(json_array_get(json_object_get(answer, "outside_range"), row)))
            table_cell(&table, "outside the trained range");
        else
            table_cell(&table, "");
    }
    table_print(&table, stdout);
    show_notes(stdout, input->notes, "Note: ");
}

static void add_effect(struct table *table, const char *name, const json_t *effect, const char *why)
{
    table_cell(table, name);
    table_cell(table, number_of(effect, "before").text);
    table_cell(table, number_of(effect, "after").text);
    table_cell(table, change_of(effect, "change_percent").text);
    double margin = json_get_figure(effect, "margin_percent");
    if (isnan(margin))
        table_cell(table, "");
    else
        table_cellf(table, "+/-%.1f", margin);
    table_cell(table, json_get_text(effect, "reason") ? "not known" : why);
}

static bool has_target(const json_t *targets, const char *name)
{
    for (size_t i = 0; i < json_array_size(targets); i++)
        if (streq(json_get_text(json_array_get(targets, i), "target"), name))
            return true;
    return false;
}

void show_what_if(const json_t *answer)
{
    const json_t *inputs = json_object_get(answer, "inputs");
    const json_t *targets = json_object_get(answer, "targets");
    AUTO_TABLE struct table table = {0};
    table_columns(&table, "\t>BEFORE\t>AFTER\t>CHANGE\t>MARGIN\t");
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const json_t *input = json_array_get(inputs, i);
        if (!has_target(targets, text_of(input, "name")))
            add_effect(&table, text_of(input, "name"), input, text_of(input, "cause"));
    }
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const json_t *target = json_array_get(targets, i);
        add_effect(&table, text_of(target, "target"), target, "predicted");
    }
    if (json_is_object(json_object_get(answer, "energy_j")))
        add_effect(&table, "energy (J)", json_object_get(answer, "energy_j"), "predicted");
    table_print(&table, stdout);

    const json_t *advice = json_object_get(answer, "advice");
    if (json_is_object(advice))
        print_line(stdout, "Least energy: %.2f GHz saves %s, with a change in runtime of %s",
                   json_get_figure(advice, "frequency_ghz"),
                   percent_of(advice, "energy_saving_percent").text,
                   change_of(advice, "slowdown_percent").text);
    show_notes(stdout, json_object_get(answer, "warnings"), "Warning: ");
    puts(
        "Models show what went together in the training runs, which need not be cause and effect.");
}
