#include "lib/model/effects.h"

#include "lib/model/inputs.h"
#include "lib/model/spread.h"

/* A margin is this many standard errors. */
#define MARGIN_ERRORS 2.5

/* An effect is known if its margin is within this share of it, or else within this share of the
 * change that was asked for: then it is known to be small. */
#define SHARE_OF_EFFECT 0.6
#define SHARE_OF_CHANGE 0.1

/* The step by which a model's prediction is raised, to see what depends on it. */
#define STEP 1e-4

/* A model of cycles with this much noise explains little of them. */
#define UNEXPLAINED 0.2

#define REFIT "fit the model again with `coretally model fit`"

/* The runtime, or else the first target. */
static int main_figure(const struct model_set *set)
{
    return FIGURE_TARGET + MAX(scenario_runtime_model(set), 0);
}

static double effect_of(const struct scenario *before, const struct effects *effects, int figure)
{
    return change_percent(before->figures[figure], effects->after.figures[figure]);
}

/* The input that the question changed by the largest share, or -1. */
static int largest_change(const struct model_set *set, const struct scenario *before,
                          const struct scenario *after, double *percent)
{
    int largest = -1;
    *percent = 0;
    for (int i = 0; i < (int)set->n_inputs; i++) {
        double change = change_percent(before->row[i], after->row[i]);
        if (after->is_set[i] && fabs(change) > fabs(*percent)) {
            *percent = change;
            largest = i;
        }
    }
    return largest;
}

static bool has_spreads(const struct model_set *set)
{
    size_t n = 0;
    while (model_nth(set, n) && model_nth(set, n)->spread.design)
        n++;
    return !model_nth(set, n);
}

/* Carries each model's standard error through to every figure. Fills `confounders` with the input
 * behind the largest part of each margin, or -1. */
static void find_margins(const struct model_set *set, const struct scenario *before,
                         struct effects *effects, int *confounders)
{
    const struct scenario *after = &effects->after;
    double largest[FIGURE_COUNT] = {0};
    const struct model *model;
    for (size_t n = 0; (model = model_nth(set, n)); n++) {
        struct doubt doubt = spread_doubt(set, model, before->row, after->row, after->is_set);
        struct scenario raised;
        scenario_change(set, &effects->question, before, model, 1 + STEP, &raised);
        for (int i = 0; i < FIGURE_COUNT; i++) {
            double slope = (raised.figures[i] - after->figures[i]) / STEP;
            if (slope == 0)
                continue;
            double part = fabs(100 * MARGIN_ERRORS * doubt.error * slope / before->figures[i]);
            effects->margins[i] = hypot(effects->margins[i], part);
            if (part > largest[i]) {
                largest[i] = part;
                confounders[i] = doubt.input;
            }
        }
    }
}

static void judge_by_margins(const struct model_set *set, const struct scenario *before,
                             int changed, double percent, struct effects *effects)
{
    int confounders[FIGURE_COUNT], explained = -1;
    for (int i = 0; i < FIGURE_COUNT; i++)
        confounders[i] = -1;
    find_margins(set, before, effects, confounders);
    for (int i = 0; i < FIGURE_COUNT; i++) {
        double allowed = fmax(SHARE_OF_EFFECT * fabs(effect_of(before, effects, i)),
                              SHARE_OF_CHANGE * fabs(percent));
        effects->known[i] = isnan(before->figures[i]) || effects->margins[i] <= allowed;
        if (!effects->known[i] && (explained < 0 || i == main_figure(set)))
            explained = i;
    }
    if (explained < 0)
        return;
    const char *name = set->inputs[changed].name;
    if (confounders[explained] >= 0)
        error_format(
            &effects->reason,
            "%.80s moved too closely with %.80s in the training runs to tell their effects "
            "apart: change both, or record runs in which they differ and fit again",
            name, set->inputs[confounders[explained]].name);
    else
        (void)FAIL(
            &effects->reason, EDOM,
            "%.80s varied too little in the training runs, for their number and their noise, "
            "to tell its effect: record more runs in which it differs and fit again",
            name);
}

/* If one of the pair was changed and the other is a like counter that was not, gives that one. */
static int unchanged_twin(const struct model_correlation *pair, const struct question *question)
{
    double a = question->percent[pair->a], b = question->percent[pair->b];
    if (pair->rho < MODEL_ALIKE)
        return -1;
    return isnan(a) && fabs(b) > 0 ? pair->a : isnan(b) && fabs(a) > 0 ? pair->b : -1;
}

/* A count of time that the runtime depends on, but that has no model to follow; or -1. */
static int find_stuck_input(const struct model_set *set, const struct scenario *after)
{
    const struct model *runtime = model_of_kind(set, KIND_RUNTIME);
    const struct model *cycles = model_follower(set, set->role[INPUT_CYCLES]);
    for (int i = 0; runtime && i < (int)set->n_inputs; i++)
        if (input_follows_time(&set->inputs[i]) && !after->is_set[i] && !model_follower(set, i) &&
            (model_uses(set, runtime, i) || (cycles && model_uses(set, cycles, i))))
            return i;
    return -1;
}

/* A file without spreads is answered unless something else in it shows the answer to be unsound. */
static int check_without_margins(const struct model_set *set, const struct scenario *before,
                                 const struct effects *effects, struct error *reason)
{
    const struct question *question = &effects->question;
    bool rises = false, falls = false;
    for (size_t i = 0; i < set->n_inputs; i++) {
        if (fabs(question->percent[i]) > 0 && set->inputs[i].least == set->inputs[i].most)
            return FAIL(reason, EDOM,
                        "%.80s never varied: record runs in which it does, and " REFIT,
                        set->inputs[i].name);
        rises |= question->percent[i] > 0;
        falls |= question->percent[i] < 0;
    }
    int stuck = find_stuck_input(set, &effects->after);
    if (stuck >= 0)
        return FAIL(reason, EDOM, "the file does not say how %.80s follows a change: " REFIT,
                    set->inputs[stuck].name);
    for (size_t i = 0; i < set->n_correlations; i++) {
        const struct model_correlation *pair = &set->correlations[i];
        if (unchanged_twin(pair, question) >= 0)
            return FAIL(reason, EDOM, "the file cannot tell %.80s from %.80s: " REFIT,
                        set->inputs[pair->a].name, set->inputs[pair->b].name);
    }
    bool alone = isnan(question->frequency_ghz) && isnan(question->cores) && rises != falls;
    if (alone && scenario_runtime_model(set) >= 0 &&
        effect_of(before, effects, main_figure(set)) * (rises ? 1 : -1) < 0)
        return FAIL(reason, EDOM,
                    "the file gives these events a negative cost, which may be chance: " REFIT);
    return 0;
}

/* Whether the main figure is known. */
static bool try_question(const struct model_set *set, const struct question *question,
                         const struct scenario *before, struct effects *effects)
{
    *effects = (struct effects){.question = *question};
    scenario_change(set, question, before, NULL, 1, &effects->after);
    double percent;
    int changed = largest_change(set, before, &effects->after, &percent);
    if (changed >= 0 && has_spreads(set)) {
        judge_by_margins(set, before, changed, percent, effects);
        return effects->known[main_figure(set)];
    }
    bool sound = changed < 0 || check_without_margins(set, before, effects, &effects->reason) == 0;
    for (int i = 0; i < FIGURE_COUNT; i++) {
        effects->known[i] = sound;
        effects->margins[i] = changed < 0 ? 0 : NAN;
    }
    return sound;
}

/* Changes the counters that always moved with a changed one by as much. They could be the work
 * itself, unless the instructions are among the inputs and show that it stays. */
static bool add_twins(const struct model_set *set, const struct question *asked,
                      struct question *question)
{
    bool added = false, holds_work = scenario_runtime_model(set) < 0;
    for (size_t i = 0; i < set->n_inputs; i++)
        holds_work |= input_is_work(&set->inputs[i]);
    *question = *asked;
    for (size_t i = 0; holds_work && i < set->n_correlations; i++) {
        const struct model_correlation *pair = &set->correlations[i];
        int twin = unchanged_twin(pair, asked);
        if (twin < 0 || question->correlated[twin] || input_is_work(&set->inputs[twin]) ||
            model_follower(set, twin))
            continue;
        question->percent[twin] = pair->rho * asked->percent[pair->a + pair->b - twin];
        question->correlated[twin] = added = true;
    }
    return added;
}

void effects_find(const struct model_set *set, const struct question *question,
                  const struct scenario *before, struct effects *effects)
{
    if (try_question(set, question, before, effects))
        return;
    struct question other;
    struct effects tried;
    if (add_twins(set, question, &other) && try_question(set, &other, before, &tried)) {
        *effects = tried;
        return;
    }

    /* Cycles that vary widely whatever the counters do are a measure of the work in their own
     * right, and so are held. The runtime may still depend on the change directly. */
    int cycles = set->role[INPUT_CYCLES], figure = main_figure(set);
    const struct model *follower = model_follower(set, cycles);
    if (!follower || follower->spread.noise < UNEXPLAINED || !isnan(question->percent[cycles]))
        return;
    for (int i = 0; i < (int)set->n_inputs; i++)
        if (effects->after.is_set[i] && model_uses(set, follower, i))
            return;
    other = *question;
    other.percent[cycles] = 0;
    if (try_question(set, &other, before, &tried) &&
        SHARE_OF_EFFECT * fabs(effect_of(before, &tried, figure)) >
            fmax(tried.margins[figure], 1)) {
        *effects = tried;
        effects->holds_cycles = true;
    }
}
