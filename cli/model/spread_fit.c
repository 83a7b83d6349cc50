#include "cli/model/spread_fit.h"

#include "cli/model/algebra.h"
#include "cli/model/statistics.h"
#include "lib/model/spread.h"
#include "lib/util/alloc.h"

/* With more rows than this, a model's form limits its accuracy more than the noise does. */
#define SAMPLE_ROWS 2000

/* Even an exact fit cannot tell apart two counters that are multiples of each other. */
#define LEAST_NOISE 1e-4

/* Before any row is seen, an input is taken to account for about this share of the target at most.
 * That keeps the equations solvable where the rows say nothing. */
#define PRIOR_SHARE 0.5

static struct model *make_design(const struct problem *problem, const bool *inputs,
                                 const struct outcome *outcome)
{
    struct model *design = xcalloc(1, sizeof(*design));
    design->times = outcome->model.times;
    form_add_base(form_named("linear", problem->kind), problem, design);
    if (outcome->model.is_product)
        design->n_terms = 1;
    int per = form_per(outcome->form, problem);
    for (int i = 0; i < (int)problem->set->n_inputs; i++)
        if (inputs[i] && i != per && model_input_is_count(&problem->set->inputs[i]))
            *APPEND(design->terms, design->n_terms) = plain_term(i, per);
    for (size_t i = 0; i < design->n_terms; i++)
        design->terms[i].coefficient = 1;
    return design;
}

/* Rows are weighed by their predictions, but none as if that were near zero. */
static double least_scale(const struct problem *problem, const struct rows *rows, bool relative)
{
    AUTO_FREE double *sizes = xcalloc(rows->count, sizeof(double));
    double mean = 0;
    for (size_t i = 0; i < rows->count; i++) {
        sizes[i] = fabs(problem->target[rows->at[i]]);
        mean += sizes[i] / rows->count;
    }
    return relative ? quantile(sizes, rows->count, 0.15) / 2 : mean;
}

void spread_fit(const struct problem *problem, const struct rows *rows, const bool *inputs,
                struct outcome *outcome)
{
    AUTO_ROWS struct rows sample;
    rows_sample(rows, SAMPLE_ROWS, &sample);
    struct model_spread *spread = &outcome->model.spread;
    spread->design = make_design(problem, inputs, outcome);
    spread->design->floor = least_scale(problem, &sample, outcome->relative);
    /* A normal error's deviation is 1.25 times its mean size. The median keeps out faulty rows,
     * which the fit ignores too. */
    spread->noise = fmax(fmin(1.25 * outcome->error, 2.5 * outcome->median_error), LEAST_NOISE);

    size_t count = model_spread_columns(spread);
    AUTO_FREE double *values = xcalloc(count, sizeof(double));
    AUTO_GRAM struct gram gram;
    gram_start(&gram, count - 1);
    for (size_t i = 0; i < sample.count; i++) {
        spread_row(problem->set, &outcome->model, problem_row(problem, sample.at[i]),
                   problem->target[sample.at[i]], values);
        gram_add(&gram, values, 1);
    }
    gram_finish(&gram);
    spread->factor = xcalloc(count * (count + 1) / 2, sizeof(double));
    if (!gram_factor(&gram, pow(spread->noise / PRIOR_SHARE, 2) / sample.count, spread->factor))
        model_spread_release(spread);
}
