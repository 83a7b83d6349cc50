#include "cli/model/explain.h"

#include "cli/model/search.h"
#include "cli/model/statistics.h"
#include "lib/util/alloc.h"

#define SAMPLE_ROWS 2000

/* Weaker correlations are not recorded. */
#define LEAST_RHO 0.5

#define LEAST_SHARE 0.01

static int strongest_first(const void *a, const void *b)
{
    const struct model_correlation *x = a, *y = b;
    if (fabs(x->rho) != fabs(y->rho))
        return fabs(x->rho) > fabs(y->rho) ? -1 : 1;
    return x->a != y->a ? x->a - y->a : x->b - y->b;
}

void explain_correlations(const struct problem *problem, const struct rows *rows,
                          struct model_set *set)
{
    AUTO_ROWS struct rows sample;
    rows_sample(rows, SAMPLE_ROWS, &sample);
    size_t count = sample.count;
    AUTO_FREE double *ranks = xcalloc(set->n_inputs * count, sizeof(double));
    int per = set->role[set->role[INPUT_CYCLES] < 0 ? INPUT_DURATION : INPUT_CYCLES];
    /* Among few rows, chance alone gives strong correlations. */
    double least = fmax(LEAST_RHO, 2 / sqrt((double)count - 1));
    for (int a = 0; a < (int)set->n_inputs; a++) {
        if (set->inputs[a].role != INPUT_COUNTER || set->inputs[a].least == set->inputs[a].most)
            continue;
        struct model_term rate = plain_term(a, per);
        for (size_t i = 0; i < count; i++)
            ranks[a * count + i] = model_term_base(&rate, problem_row(problem, sample.at[i]));
        standardize_ranks(ranks + a * count, count);
        for (int b = 0; b < a; b++) {
            double rho = round(dot(ranks + a * count, ranks + b * count, count) * 1e4) / 1e4;
            if (fabs(rho) >= least)
                *APPEND(set->correlations, set->n_correlations) =
                    (struct model_correlation){b, a, rho};
        }
    }
    if (set->n_correlations)
        qsort(set->correlations, set->n_correlations, sizeof(*set->correlations), strongest_first);
    set->n_correlations = MIN(set->n_correlations, MODEL_MAX_CORRELATIONS);
}

void explain_ranges(const struct problem *problem, const struct rows *rows, struct model *model)
{
    for (size_t i = 0; i < rows->count; i++) {
        const double *row = problem_row(problem, rows->at[i]);
        for (size_t j = 0; j < model->n_terms; j++) {
            struct model_term *term = &model->terms[j];
            double value = model_term_base(term, row);
            term->least = i ? MIN(term->least, value) : value;
            term->most = i ? MAX(term->most, value) : value;
        }
    }
}

struct importance {
    double share;       /* of the predicted value */
    double coefficient; /* the sum of its terms' */
    double effect;      /* on the prediction, of raising this counter alone by 10% */
    json_t *entry;      /* borrowed from the ranking, once it is there */
};

/* Shares come from the terms' absolute values, so that terms of opposite sign cannot give a share
 * above 100%. */
static void add_row(const struct model_set *set, const struct model *model, const double *row,
                    double weight, struct importance *counters)
{
    double values[MODEL_MAX_TERMS], parts[MODEL_MAX_INPUTS + 1] = {0}, whole = 0;
    model_term_values(set, model, row, values);
    /* A product's factors have no shares of their own, so its counters go by their exponents. */
    for (size_t i = 0; model->is_product && i < model->n_terms; i++)
        values[i] = model->terms[i].input >= 0;
    for (size_t i = 0; i < model->n_terms; i++)
        parts[model->terms[i].input + 1] += model->terms[i].coefficient * values[i];
    for (size_t i = 0; i <= set->n_inputs; i++)
        whole += fabs(parts[i]);
    double predicted = model_predict(set, model, row), changed[MODEL_MAX_INPUTS];
    memcpy(changed, row, set->n_inputs * sizeof(double));
    for (size_t i = 0; whole > 0 && predicted != 0 && i < set->n_inputs; i++) {
        if (parts[i + 1] == 0)
            continue;
        counters[i].share += weight * fabs(parts[i + 1]) / whole;
        changed[i] *= 1.1;
        counters[i].effect += weight * (model_predict(set, model, changed) / predicted - 1);
        changed[i] = row[i];
    }
}

/* The ranked counter that this one is nearly the same as, or NULL. */
static json_t *ranked_twin(const struct model_set *set, const struct importance *counters,
                           int input)
{
    for (size_t i = 0; i < set->n_correlations && fabs(set->correlations[i].rho) >= MODEL_ALIKE;
         i++) {
        const struct model_correlation *pair = &set->correlations[i];
        /* Two costs that share the cycles between them have opposite rates, and are not alike. */
        if (pair->rho > 0 && (pair->a == input || pair->b == input) &&
            counters[pair->a + pair->b - input].entry)
            return counters[pair->a + pair->b - input].entry;
    }
    return NULL;
}

json_t *explain_ranking(const struct problem *problem, const struct rows *rows,
                        const struct model *model)
{
    const struct model_set *set = problem->set;
    struct importance counters[MODEL_MAX_INPUTS] = {0};
    AUTO_ROWS struct rows sample;
    rows_sample(rows, SAMPLE_ROWS, &sample);
    for (size_t i = 0; i < sample.count; i++)
        add_row(set, model, problem_row(problem, sample.at[i]), 1.0 / sample.count, counters);

    /* Coefficients compare only where each counter has one, and all are in one unit. */
    double coefficients = 0;
    for (size_t i = 0; i < model->n_terms; i++) {
        const struct model_term *term = &model->terms[i];
        if (term->input < 0)
            continue;
        bool plain = term->power == 1 && isinf(term->cap) && term->frequency_power == 0 &&
                     term->cores_power == 0;
        counters[term->input].coefficient = fabs(term->coefficient);
        coefficients += plain ? fabs(term->coefficient) : NAN;
    }
    json_t *ranking = json_array();
    for (;;) {
        int top = 0;
        for (int i = 0; i < (int)set->n_inputs; i++)
            top = counters[i].share > counters[top].share ? i : top;
        struct importance *counter = &counters[top];
        if (!(counter->share >= LEAST_SHARE))
            return ranking;
        json_t *name = json_text(set->inputs[top].name), *twin = ranked_twin(set, counters, top);
        if (twin) {
            json_array_append_new(json_object_get(twin, "stands_for"), name);
        } else {
            counter->entry =
                json_pack("{so so so so s[]}", "counter", name, "share_percent",
                          json_figure(100 * counter->share), "coefficient_share_percent",
                          json_figure(100 * ratio(counter->coefficient, coefficients)),
                          "effect_percent", json_figure(100 * counter->effect), "stands_for");
            json_array_append_new(ranking, counter->entry);
        }
        counter->share = 0;
    }
}
