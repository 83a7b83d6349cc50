#include "cli/model/guide.h"

#include "cli/model/regress.h"
#include "lib/util/alloc.h"

static struct model fit_rate(const struct problem *problem, const struct rows *rows)
{
    AUTO(training_free) struct training *training = training_new(problem, rows);
    struct model models[N_VARIANTS];
    regress(training, form_named("rate", problem->kind), DENSE_NON_NEGATIVE, models);
    return models[DENSE_NON_NEGATIVE];
}

static void add_term(struct model *model, const struct model_term *term)
{
    for (struct model_term *own = model->terms; own < model->terms + model->n_terms; own++) {
        if (own->input == term->input && own->per == term->per && own->cap == term->cap &&
            own->power == term->power && own->frequency_power == term->frequency_power &&
            own->cores_power == term->cores_power) {
            own->coefficient += term->coefficient;
            return;
        }
    }
    *APPEND(model->terms, model->n_terms) = *term;
}

double guide_blend(const struct problem *problem, const struct rows *sample, double weight,
                   struct model *model)
{
    AUTO_MODEL struct model rate = fit_rate(problem, sample);
    if (!rate.n_terms || rate.times != model->times)
        return 0;
    for (size_t i = 0; i < model->n_terms; i++)
        model->terms[i].coefficient *= 1 - weight;
    for (size_t i = 0; i < rate.n_terms; i++) {
        rate.terms[i].coefficient *= weight;
        add_term(model, &rate.terms[i]);
    }
    return weight;
}

void guide_add(const struct problem *problem, const struct rows *sample, const struct rows *rows,
               struct model *model)
{
    /* The guide uses only the model's own inputs, so that a prediction needs no further column. */
    bool usable[MODEL_MAX_INPUTS];
    for (int i = 0; i < (int)problem->set->n_inputs; i++)
        usable[i] = problem->usable[i] && model_uses(problem->set, model, i);
    struct problem narrowed = *problem;
    narrowed.usable = usable;
    struct model plain = fit_rate(&narrowed, sample);
    struct model_guide guide = {.least_ratio = INFINITY};
    for (size_t i = 0; i < rows->count; i++) {
        const double *row = problem_row(problem, rows->at[i]);
        double value = model_predict(problem->set, model, row);
        double guess = model_predict(problem->set, &plain, row);
        if (!(value >= 0 && guess > 0)) {
            model_release(&plain);
            return;
        }
        guide.least_ratio = fmin(guide.least_ratio, value / guess);
        guide.most_ratio = fmax(guide.most_ratio, value / guess);
        guide.top = fmax(guide.top, value);
    }
    guide.model = xmemdup(&plain, 1, sizeof(plain));
    model->guide = guide;
}
