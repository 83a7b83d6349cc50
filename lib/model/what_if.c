#include "lib/model/what_if.h"

#include "lib/model/effects.h"
#include "lib/model/inputs.h"

/* The model of that kind with the largest value, as a node's is beside its
 * CPUs'; or -1. */
static int widest(const struct model_set *set, const struct scenario *scenario, int kind)
{
    int found = -1;
    double most = -INFINITY;
    for (int i = 0; i < (int)set->n_models; i++) {
        double value = scenario->figures[FIGURE_TARGET + i] * set->models[i].unit;
        if (set->models[i].kind == kind && value > most) {
            most = value;
            found = i;
        }
    }
    return found;
}

static int energy_model(const struct model_set *set, const struct scenario *before)
{
    int power = widest(set, before, KIND_POWER);
    return power >= 0 && !isnan(before->figures[FIGURE_ENERGY + power])
               ? power
               : widest(set, before, KIND_ENERGY);
}

static json_t *change_json(double before, double after)
{
    return json_pack("{so so so}", "before", json_figure(before), "after", json_figure(after),
                     "change_percent", json_figure(change_percent(before, after)));
}

static json_t *figure_json(const struct scenario *before, const struct effects *effects, int figure,
                           double unit)
{
    bool known = effects->known[figure];
    json_t *json = change_json(before->figures[figure] * unit,
                               known ? effects->after.figures[figure] * unit : NAN);
    json_object_set_new(json, "margin_percent",
                        json_figure(known ? effects->margins[figure] : NAN));
    json_object_set_new(json, "reason", json_text(known ? NULL : effects->reason.text));
    return json;
}

/* In seconds or watts. */
static json_t *target_json(const struct model_set *set, const struct scenario *before,
                           const struct effects *effects, int model)
{
    return model < 0 || isnan(before->figures[FIGURE_TARGET + model])
               ? json_null()
               : figure_json(before, effects, FIGURE_TARGET + model, set->models[model].unit);
}

static json_t *energy_json(const struct scenario *before, const struct effects *effects, int model)
{
    return model < 0 || isnan(before->figures[FIGURE_ENERGY + model])
               ? json_null()
               : figure_json(before, effects, FIGURE_ENERGY + model, 1);
}

/* Tries the trained range in steps of about 100 MHz, against the run as it was asked. Null, with a
 * warning, unless the training runs determine what the frequency does. */
static json_t *advise(const struct model_set *set, const struct scenario *before,
                      const struct effects *asked, json_t *warnings)
{
    int frequency = set->role[INPUT_FREQUENCY];
    const struct model_input *range = &set->inputs[frequency];
    const struct scenario *reference = &asked->after;
    int runtime = FIGURE_TARGET + scenario_runtime_model(set);
    int energy = FIGURE_ENERGY + energy_model(set, before);
    struct question question = asked->question;
    bool is_high = reference->row[frequency] > (range->least + range->most) / 2;
    question.frequency_ghz = is_high ? range->least : range->most;
    struct effects far;
    effects_find(set, &question, before, &far);
    if (!asked->known[runtime] || !far.known[runtime] || !far.known[energy]) {
        json_array_append_new(warnings,
                              json_sprintf("there is no advice on frequency, since %s",
                                           (asked->known[runtime] ? &far : asked)->reason.text));
        return json_null();
    }

    int steps = (int)fmin(fmax(round((range->most - range->least) * 10), 4), 100);
    double limit = reference->figures[runtime] * (1 + question.slowdown_percent / 100 + 1e-9);
    struct scenario best = *reference, tried;
    for (int step = 0; step <= steps; step++) {
        far.question.frequency_ghz = range->least + (range->most - range->least) * step / steps;
        scenario_change(set, &far.question, before, NULL, 1, &tried);
        if (tried.figures[runtime] <= limit && tried.figures[energy] > 0 &&
            tried.figures[energy] < best.figures[energy])
            best = tried;
    }
    return json_pack(
        "{so so so}", "frequency_ghz", json_figure(best.row[frequency]), "slowdown_percent",
        json_figure(change_percent(reference->figures[runtime], best.figures[runtime])),
        "energy_saving_percent",
        json_figure(0 - change_percent(reference->figures[energy], best.figures[energy])));
}

static json_t *list_targets(const struct model_set *set, const struct scenario *before,
                            const struct effects *effects)
{
    json_t *list = json_array();
    for (int i = 0; i < (int)set->n_models; i++) {
        json_t *target = json_pack("{so ss}", "target", json_text(set->models[i].target), "kind",
                                   model_kind_names[set->models[i].kind]);
        json_object_update_new(target, figure_json(before, effects, FIGURE_TARGET + i, 1));
        json_object_set_new(target, "energy_j", energy_json(before, effects, i));
        json_array_append_new(list, target);
    }
    return list;
}

static json_t *list_inputs(const struct model_set *set, const struct scenario *before,
                           const struct effects *effects)
{
    const struct scenario *after = &effects->after;
    int runtime = scenario_runtime_model(set);
    bool time_is_known = runtime < 0 || effects->known[FIGURE_TARGET + runtime];
    json_t *list = json_array();
    for (size_t i = 0; i < set->n_inputs; i++) {
        if (!after->cause[i] || !(after->is_set[i] || time_is_known))
            continue;
        json_t *input =
            json_pack("{so ss}", "name", json_text(set->inputs[i].name), "cause", after->cause[i]);
        json_object_update_new(input, change_json(before->row[i], after->row[i]));
        json_array_append_new(list, input);
    }
    return list;
}

static void warn_of_range(const struct model_set *set, const struct model *model,
                          const struct scenario *before, const struct scenario *after,
                          json_t *warnings)
{
    AUTO_BUF struct buf why = {0};
    if (model_is_outside(set, model, after->row, &why) ||
        model_is_outside(set, model, before->row, &why))
        json_array_append_new(
            warnings, json_sprintf("%s is extrapolated: %s", model->target, buf_text(&why)));
}

/* Gives whether any model was asked about more than it was trained on. */
static bool warn_of_ranges(const struct model_set *set, const struct scenario *before,
                           const struct scenario *after, json_t *warnings)
{
    const struct model *cycles = model_follower(set, set->role[INPUT_CYCLES]);
    for (size_t i = 0; i < set->n_models; i++)
        warn_of_range(set, &set->models[i], before, after, warnings);
    if (cycles && !json_array_size(warnings))
        warn_of_range(set, cycles, before, after, warnings);
    return json_array_size(warnings) > 0;
}

static void warn_of_unused(const struct model_set *set, const struct scenario *after,
                           json_t *warnings)
{
    for (int input = 0; input < (int)set->n_inputs; input++) {
        bool used = false;
        for (size_t i = 0; i < set->n_followers; i++)
            used |= model_uses(set, &set->followers[i], input);
        for (size_t i = 0; i < set->n_models; i++)
            used |= model_uses(set, &set->models[i], input);
        if (!used && streq(after->cause[input], "asked"))
            json_array_append_new(
                warnings, json_sprintf("no model has a term for %s", set->inputs[input].name));
    }
}

/* Says once for each counter that went with a changed one in training whether it was changed. */
static void warn_of_correlated(const struct model_set *set, const struct effects *effects,
                               json_t *warnings)
{
    const struct question *question = &effects->question;
    bool told[MODEL_MAX_INPUTS] = {0};
    for (size_t i = 0; i < 2 * set->n_correlations; i++) {
        const struct model_correlation *pair = &set->correlations[i / 2];
        int leader = i % 2 ? pair->a : pair->b, other = pair->a + pair->b - leader;
        const struct model_input *input = &set->inputs[other];
        if (!streq(effects->after.cause[leader], "asked") || pair->rho <= 0 || told[other])
            continue;
        told[other] = true;
        if (question->correlated[other])
            json_array_append_new(warnings,
                                  json_sprintf("the training runs cannot tell %s from %s, so the "
                                               "answer is for changing both",
                                               set->inputs[leader].name, input->name));
        else if (isnan(question->percent[other]) && !input_is_work(input) &&
                 !input_follows_time(input))
            json_array_append_new(
                warnings, json_sprintf("%s went with %s in the training runs, and was held; "
                                       "to let it follow, add %s=%.3g",
                                       input->name, set->inputs[leader].name, input->name,
                                       pair->rho * question->percent[leader]));
    }
}

static void warn_of_doubts(const struct model_set *set, const struct effects *effects,
                           json_t *warnings)
{
    if (effects->reason.text[0])
        json_array_append_new(warnings, json_text(effects->reason.text));
    else if (isnan(effects->margins[FIGURE_TARGET]))
        json_array_append_new(warnings, json_string("the model file does not say how sure these "
                                                    "effects are: fit it again to get margins"));
    if (effects->holds_cycles)
        json_array_append_new(
            warnings, json_string("the training runs do not show how the cycles would change, so "
                                  "this is the effect at the same number of cycles"));
    if (scenario_runtime_model(set) < 0)
        json_array_append_new(warnings, json_string("there is no model of runtime, so this is the "
                                                    "effect over the same length of time"));
    warn_of_unused(set, &effects->after, warnings);
    warn_of_correlated(set, effects, warnings);
}

int model_what_if(const struct model_set *set, const char *const text[WHAT_IF_KEY_COUNT],
                  json_t **answer, struct error *error)
{
    struct question question;
    if (question_parse(set, text, &question, error) < 0)
        return -EINVAL;
    struct scenario before;
    scenario_start(set, &question, &before);
    int runtime = scenario_runtime_model(set), energy = energy_model(set, &before);
    bool wants_advice = !isnan(question.slowdown_percent);
    if (wants_advice && (runtime < 0 || energy < 0))
        return FAIL(error, EINVAL,
                    "advice on frequency needs models of both runtime and power, "
                    "and there is none of %s",
                    runtime < 0 ? "runtime" : "power");

    struct effects effects;
    effects_find(set, &question, &before, &effects);
    json_t *warnings = json_array();
    bool outside = warn_of_ranges(set, &before, &effects.after, warnings);
    warn_of_doubts(set, &effects, warnings);
    json_t *advice = wants_advice ? advise(set, &before, &effects, warnings) : json_null();
    *answer = json_pack(
        "{so so so so so so sb so}", "runtime_s", target_json(set, &before, &effects, runtime),
        "power_w", target_json(set, &before, &effects, widest(set, &before, KIND_POWER)),
        "energy_j", energy_json(&before, &effects, energy), "targets",
        list_targets(set, &before, &effects), "inputs", list_inputs(set, &before, &effects),
        "advice", advice, "outside_range", outside, "warnings", warnings);
    return 0;
}
