#include "cli/model/fit.h"

#include "cli/model/algebra.h"
#include "cli/model/dataset.h"
#include "cli/model/explain.h"
#include "cli/model/quantity.h"
#include "cli/model/search.h"
#include "cli/model/spread_fit.h"
#include "lib/model/inputs.h"
#include "lib/util/alloc.h"

/* The numbers in all spreads together, which take about half of MODEL_MAX_BYTES. */
#define MOST_SPREAD_NUMBERS 60000

#define FEW_ROWS 15

static bool any_form_suits(const struct problem *problem)
{
    for (const struct form *form = forms; form->name; form++)
        if (form_suits(form, problem))
            return true;
    return false;
}

static int find_rows(const struct dataset *dataset, const struct column *target, struct rows *rows,
                     struct error *error)
{
    *rows = (struct rows){xcalloc(dataset->rows.count, sizeof(size_t)), 0};
    bool varies = false;
    for (size_t i = 0; i < dataset->rows.count; i++) {
        size_t row = dataset->rows.at[i];
        if (isnan(target->values[row]))
            continue;
        rows->at[rows->count++] = row;
        varies |= target->values[row] != target->values[rows->at[0]];
    }
    if (rows->count < SEARCH_MIN_ROWS)
        return FAIL(error, EINVAL, "too few runs: a model of %s needs at least %d, and %zu have it",
                    target->name, SEARCH_MIN_ROWS, rows->count);
    if (!varies)
        return FAIL(error, EINVAL, "%s is constant, so there is nothing to model", target->name);
    return 0;
}

static json_t *list_doubts(const struct problem *problem, const struct outcome *outcome)
{
    json_t *notes = json_array();
    if (outcome->far_rows)
        add_note(&notes,
                 "%zu of %zu held-out rows are off by more than %.0f%%, which raises the "
                 "error above its median; they may be faulty readings",
                 outcome->far_rows, outcome->tested_rows, 100 * SEARCH_FAR_OFF);
    else if (outcome->error >= outcome->mean_error)
        add_note(&notes, "it predicts no better than the mean: these inputs do not explain it");
    if (outcome->tested_rows < FEW_ROWS && !problem->form)
        add_note(
            &notes,
            "with so few rows the choice of form is partly luck, and the error is a rough figure");
    if (problem->groups && !outcome->by_group)
        add_note(&notes, "there is only one group, so rows were held out instead");
    if (!outcome->relative)
        add_note(&notes, "it is often zero or negative, so errors are shares of its mean size");
    if (outcome->model.kind == KIND_OTHER)
        add_note(&notes, "its name does not say whether it is a runtime, a power or an energy: "
                         "give --kind to use it in what-if's energy figures");
    return notes;
}

static json_t *make_report(const struct problem *problem, const struct rows *rows,
                           const struct outcome *outcome)
{
    double least = INFINITY, most = -INFINITY;
    for (size_t i = 0; i < rows->count; i++) {
        least = fmin(least, problem->target[rows->at[i]]);
        most = fmax(most, problem->target[rows->at[i]]);
    }
    return json_pack(
        "{ss ss so sI so so so so so s{ss sI sI} so so}", "form", outcome->form->name, "about",
        outcome->form->about, "rate_percent", json_figure(100 * outcome->rate_weight), "rows",
        (json_int_t)rows->count, "least", json_figure(least), "most", json_figure(most),
        "error_percent", json_figure(100 * outcome->error), "median_error_percent",
        json_figure(100 * outcome->median_error), "mean_error_percent",
        json_figure(100 * outcome->mean_error), "validation", "held_out",
        outcome->by_group ? "groups" : "rows", "folds", (json_int_t)outcome->folds, "rows",
        (json_int_t)outcome->tested_rows, "ranking",
        explain_ranking(problem, rows, &outcome->model), "notes", list_doubts(problem, outcome));
}

/* Adds a model to the set, and its report to the list. */
static int fit_target(struct input_table *table, struct dataset *dataset, struct problem problem,
                      const struct column *target, json_t *reports, struct error *error)
{
    AUTO_ROWS struct rows rows;
    if (find_rows(dataset, target, &rows, error) < 0)
        return -EINVAL;
    problem.target = target->values;
    problem.kind = target->kind;
    if (!any_form_suits(&problem))
        return FAIL(
            error, EINVAL, "the form %s cannot model %s: %s", problem.form, target->name,
            streq(problem.form, "mummi") || streq(problem.form, "per-cycle") ? "it needs cycles"
            : streq(problem.form, "product") ? "it is a form for runtimes, and needs selection"
                                             : "it is not a form for runtimes");
    struct outcome outcome;
    search(&problem, &rows, &outcome);
    if (!outcome.model.n_terms)
        return FAIL(error, EINVAL, "no form fits %s: its inputs are zero or too large",
                    target->name);
    note_gaps(table, target, "its model leaves those out");
    outcome.model.target = xstrdup(target->name);
    outcome.model.unit = quantity_unit(target->unit ? target->unit : target->name, target->kind);
    explain_ranges(&problem, &rows, &outcome.model);
    bool inputs[MODEL_MAX_INPUTS];
    memset(inputs, true, sizeof(inputs));
    spread_fit(&problem, &rows, inputs, &outcome);
    json_array_append_new(reports, make_report(&problem, &rows, &outcome));
    *APPEND(dataset->set->models, dataset->set->n_models) = outcome.model;
    return 0;
}

/* Adds a model of a count of time, from the inputs that can cause it. Gives its report, or NULL if
 * the count is constant or cannot be fitted. */
static json_t *fit_follower(const struct dataset *dataset, struct problem problem, int input)
{
    struct model_set *set = dataset->set;
    if (input < 0 || set->inputs[input].least == set->inputs[input].most)
        return NULL;
    bool causes[MODEL_MAX_INPUTS], usable[MODEL_MAX_INPUTS];
    for (size_t i = 0; i < set->n_inputs; i++) {
        causes[i] = !input_follows_time(&set->inputs[i]) ||
                    (input == set->role[INPUT_CYCLES] && input_is_part_of_cycles(&set->inputs[i]));
        usable[i] = causes[i] && dataset->usable[i];
    }
    const struct rows *rows = &dataset->rows;
    AUTO_FREE double *target = xcalloc(rows->at[rows->count - 1] + 1, sizeof(double));
    for (size_t i = 0; i < rows->count; i++)
        target[rows->at[i]] = problem_row(&problem, rows->at[i])[input];
    problem.target = target;
    problem.usable = usable;
    problem.kind = KIND_CYCLES;
    problem.form = NULL;
    problem.selects = true;
    struct outcome outcome;
    search(&problem, rows, &outcome);
    if (!outcome.model.n_terms)
        return NULL;
    explain_ranges(&problem, rows, &outcome.model);
    spread_fit(&problem, rows, causes, &outcome);
    json_t *report = make_report(&problem, rows, &outcome);
    outcome.model.kind = KIND_OTHER;
    outcome.model.unit = 1;
    outcome.model.target = xstrdup(set->inputs[input].name);
    *APPEND(set->followers, set->n_followers) = outcome.model;
    return report;
}

/* A runtime is mostly cycles over frequency, so a change acts on it through the cycles and other
 * counts of time. Gives the report on the cycles, or NULL. */
static json_t *fit_followers(const struct dataset *dataset, const struct problem *problem)
{
    const struct model_set *set = dataset->set;
    if (!model_of_kind(set, KIND_RUNTIME))
        return NULL;
    for (int i = 0; i < (int)set->n_inputs; i++)
        if (set->inputs[i].role == INPUT_COUNTER && input_follows_time(&set->inputs[i]))
            json_decref(fit_follower(dataset, *problem, i));
    return fit_follower(dataset, *problem, set->role[INPUT_CYCLES]);
}

static void drop_large_spreads(struct model_set *set, json_t **notes)
{
    size_t columns = set->n_inputs + 5;
    if ((set->n_models + set->n_followers) * columns * columns / 2 <= MOST_SPREAD_NUMBERS)
        return;
    for (size_t i = 0; i < set->n_models; i++)
        model_spread_release(&set->models[i].spread);
    for (size_t i = 0; i < set->n_followers; i++)
        model_spread_release(&set->followers[i].spread);
    add_note(notes, "with so many counters, what-if has no margins: fit fewer to get them");
}

static int fit_targets(struct input_table *table, struct dataset *dataset,
                       const struct problem *problem, bool skips, json_t *reports,
                       struct error *error)
{
    for (size_t i = 0; i < table->n_columns; i++) {
        if (table->columns[i].use != USE_TARGET ||
            fit_target(table, dataset, *problem, &table->columns[i], reports, error) == 0)
            continue;
        if (!skips)
            return -EINVAL;
        add_note(&table->notes, "%s", error->text);
    }
    return json_array_size(reports) ? 0 : -EINVAL;
}

int fit_table(struct input_table *table, const struct fit_options *options, json_t **document,
              struct error *error)
{
    AUTO_DATASET struct dataset dataset = {0};
    if (dataset_from_table(table, &dataset, error) < 0 || algebra_load(error) < 0)
        return -EINVAL;
    const struct problem problem = {.set = dataset.set,
                                    .rows = dataset.values,
                                    .usable = dataset.usable,
                                    .groups = dataset.groups,
                                    .n_groups = dataset.n_groups,
                                    .form = options->form,
                                    .selects = options->selects};
    explain_correlations(&problem, &dataset.rows, dataset.set);
    AUTO_JSON json_t *reports = json_array();
    if (fit_targets(table, &dataset, &problem, options->skips_targets, reports, error) < 0)
        return -EINVAL;
    AUTO_JSON json_t *cycles = fit_followers(&dataset, &problem);
    drop_large_spreads(dataset.set, &table->notes);

    *document = model_set_to_json(dataset.set);
    for (size_t i = 0; i < json_array_size(reports); i++)
        json_object_update(json_array_get(json_object_get(*document, "models"), i),
                           json_array_get(reports, i));
    if (cycles)
        json_object_update(json_object_get(*document, "cycles"), cycles);
    json_object_set_new(*document, "app", json_text(options->app));
    json_object_set_new(*document, "notes",
                        table->notes ? json_incref(table->notes) : json_array());
    return 0;
}
