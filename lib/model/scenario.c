#include "lib/model/scenario.h"

int scenario_runtime_model(const struct model_set *set)
{
    const struct model *runtime = model_of_kind(set, KIND_RUNTIME);
    return runtime ? (int)(runtime - set->models) : -1;
}

double change_percent(double before, double after)
{
    return before == after ? 0 : 100 * ratio(after - before, fabs(before));
}

static void scale_input(struct scenario *scenario, int input, double factor, const char *cause)
{
    if (input < 0 || factor == 1 || !isfinite(factor))
        return;
    scenario->row[input] *= factor;
    if (!scenario->cause[input])
        scenario->cause[input] = cause;
}

/* Sets the frequency or core count, and gives its ratio to the old one. */
static double change_setting(struct scenario *scenario, int input, double value)
{
    if (isnan(value))
        return 1;
    double factor = value / scenario->row[input];
    scenario->row[input] = value;
    scenario->is_set[input] = true;
    scenario->cause[input] = factor != 1 ? "asked" : NULL;
    return factor;
}

/* Changes an input in the ratio of a model's two predictions, unless the question set it. */
static void follow(const struct model_set *set, const struct model *model, int input, double factor,
                   const double *before, struct scenario *after, const char *cause)
{
    if (input >= 0 && !after->is_set[input])
        scale_input(after, input,
                    factor * ratio(model_predict(set, model, after->row),
                                   model_predict(set, model, before)),
                    cause);
}

/* The same work takes another time, and so its rates, and with them its power, change. */
static void predict(const struct model_set *set, const double *before, const struct model *raised,
                    double factor, struct scenario *after)
{
    for (const struct model *each = set->followers; each < set->followers + set->n_followers;
         each++)
        follow(set, each, model_find_input(set, each->target), each == raised ? factor : 1, before,
               after, "follows the work");
    const struct model *runtime = model_of_kind(set, KIND_RUNTIME);
    if (runtime)
        follow(set, runtime, set->role[INPUT_DURATION], runtime == raised ? factor : 1, before,
               after, "follows the runtime");

    double *targets = after->figures + FIGURE_TARGET, *energies = after->figures + FIGURE_ENERGY;
    for (size_t i = 0; i < set->n_models; i++)
        targets[i] = model_predict(set, &set->models[i], after->row) *
                     (&set->models[i] == raised ? factor : 1);
    double runtime_s = runtime ? targets[runtime - set->models] * runtime->unit : NAN;
    for (size_t i = 0; i < set->n_models; i++) {
        const struct model *model = &set->models[i];
        double seconds = model->kind == KIND_POWER ? runtime_s : NAN;
        energies[i] = targets[i] * model->unit * (model->kind == KIND_ENERGY ? 1 : seconds);
    }
}

void scenario_start(const struct model_set *set, const struct question *question,
                    struct scenario *start)
{
    double typical[MODEL_MAX_INPUTS];
    *start = (struct scenario){0};
    for (size_t i = 0; i < set->n_inputs; i++) {
        typical[i] = set->inputs[i].typical;
        start->is_set[i] = !isnan(question->from[i]);
        start->row[i] = start->is_set[i] ? question->from[i] : typical[i];
    }
    predict(set, typical, NULL, 1, start);
}

void scenario_change(const struct model_set *set, const struct question *question,
                     const struct scenario *before, const struct model *raised, double factor,
                     struct scenario *after)
{
    *after = (struct scenario){0};
    memcpy(after->row, before->row, sizeof(after->row));
    for (int i = 0; i < (int)set->n_inputs; i++) {
        after->is_set[i] = !isnan(question->percent[i]);
        scale_input(after, i, 1 + question->percent[i] / 100,
                    question->correlated[i] ? "correlated" : "asked");
    }
    double pace = change_setting(after, set->role[INPUT_FREQUENCY], question->frequency_ghz) *
                  change_setting(after, set->role[INPUT_CORES], question->cores);
    /* With no model of runtime, the counts are those of a fixed time. */
    if (!model_of_kind(set, KIND_RUNTIME))
        for (int i = 0; i < (int)set->n_inputs; i++)
            if (model_input_is_count(&set->inputs[i]))
                scale_input(after, i, pace, "keeps its rate per cycle");
    predict(set, before->row, raised, factor, after);
}
