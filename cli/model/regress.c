#include "cli/model/regress.h"

#include "cli/model/algebra.h"
#include "cli/model/mummi.h"
#include "cli/model/statistics.h"
#include "lib/util/alloc.h"

#define REWEIGHTINGS 2
#define ROWS_PER_KNOT 40

/* Quantiles are taken from this many rows, evenly spread. */
#define QUANTILE_ROWS 255

/* A count this many times its ninth decile may be a wrapped counter. */
#define SUSPECT_COUNT 30

/* A row whose error exceeds the median by this factor is an outlier, and its weight falls
 * quickly. */
#define OUTLIER 10

static const struct solver variants[N_VARIANTS] = {
    [SPARSE_NON_NEGATIVE] = {.non_negative = true, .sparse = true},
    [DENSE_NON_NEGATIVE] = {.non_negative = true},
    [SPARSE_FREE] = {.sparse = true},
    [FIRST_RIDGE] = {.ridge = 1e-2},
    {.ridge = 1e-3},
    {.ridge = 1e-4},
    {.ridge = 1e-5},
};

static double error_scale(const struct training *training, double actual)
{
    return training->relative && actual > 0 ? actual : training->size;
}

double training_error(const struct training *training, double predicted, double actual)
{
    return fabs(predicted - actual) / error_scale(training, actual);
}

static size_t spread_row(const struct rows *rows, size_t i, size_t count)
{
    return i * rows->count / count;
}

static void describe_target(struct training *training)
{
    const struct rows *rows = training->rows;
    const double *target = training->problem->target;
    size_t positive = 0, count = MIN(rows->count, QUANTILE_ROWS);
    training->least = INFINITY;
    for (size_t i = 0; i < rows->count; i++) {
        double value = target[rows->at[i]];
        training->mean += value / rows->count;
        training->size += fabs(value) / rows->count;
        training->least = fmin(training->least, value);
        positive += value > 0;
    }
    training->relative = positive >= 0.9 * rows->count;
    if (training->size == 0)
        training->size = 1;

    /* One reading near zero would otherwise outweigh all the rest. */
    double scales[QUANTILE_ROWS];
    for (size_t i = 0; i < count; i++)
        scales[i] = error_scale(training, target[rows->at[spread_row(rows, i, count)]]);
    double low = quantile(scales, count, 0.15);
    for (size_t i = 0; i < rows->count; i++)
        training->weights[i] = 1 / fmax(error_scale(training, target[rows->at[i]]), low);
}

/* Finds the counter's knots, and gives the rate above which a row is suspect. */
static double describe_counter(struct training *training, const struct model_term *term)
{
    const struct rows *rows = training->rows;
    size_t count = MIN(rows->count, QUANTILE_ROWS);
    double rates[QUANTILE_ROWS];
    for (size_t i = 0; i < count; i++)
        rates[i] = model_term_base(
            term, problem_row(training->problem, rows->at[spread_row(rows, i, count)]));
    double high = quantile(rates, count, 0.9), last = rates[0];
    size_t wanted = MIN(rows->count / ROWS_PER_KNOT, FORM_MAX_KNOTS);
    for (size_t i = 1; i <= wanted; i++) {
        double knot = rates[i * count / (wanted + 1)];
        if (knot > last && knot < rates[count - 1])
            last = training->knots[term->input][training->n_knots[term->input]++] = knot;
    }
    return high > 0 ? SUSPECT_COUNT * high : INFINITY;
}

static void describe_counters(struct training *training, const struct form *form)
{
    const struct problem *problem = training->problem;
    struct model_term terms[MODEL_MAX_INPUTS];
    double suspect[MODEL_MAX_INPUTS];
    size_t count = 0;
    for (int i = 0; i < (int)problem->set->n_inputs; i++) {
        if (!problem->usable[i] || !model_input_is_count(&problem->set->inputs[i]))
            continue;
        terms[count] = plain_term(i, form_per(form, problem));
        suspect[count] = describe_counter(training, &terms[count]);
        training->counters[count++] = i;
    }
    training->n_counters = count;
    for (size_t i = 0; i < training->rows->count; i++) {
        const double *row = problem_row(problem, training->rows->at[i]);
        double excess = 1;
        for (size_t j = 0; j < count; j++) {
            double rate = fabs(model_term_base(&terms[j], row));
            if (rate > excess * suspect[j])
                excess = rate / suspect[j];
        }
        training->weights[i] /= excess > 1 ? excess * SUSPECT_COUNT : 1;
    }
}

/* Every term that the form has for these rows, as far as there is room. */
static void make_design(const struct training *training, const struct form *form,
                        struct model *design)
{
    const struct problem *problem = training->problem;
    *design = (struct model){.kind = problem->kind, .times = form_times(form, problem)};
    design->is_product = form->product;
    design->floor = training->least < 0 ? -INFINITY : 0;
    if (problem->kind == KIND_POWER && training->least > 0 && problem->selects)
        design->floor = training->least / 2;
    form_add_base(form, problem, design);
    size_t most = problem->selects ? form->max_terms : MODEL_MAX_TERMS;
    for (size_t i = 0; i < training->n_counters; i++) {
        int input = training->counters[i];
        size_t before = design->n_terms;
        form_add_counter(form, problem, input, training->knots[input], training->n_knots[input],
                         design);
        if (design->n_terms > most) {
            design->n_terms = before;
            break;
        }
    }
}

/* With no weights this is plain least squares, on the target divided by the design's `times`. */
static void sum_products(const struct training *training, const struct model *design,
                         const double *weights, struct gram *gram)
{
    const struct problem *problem = training->problem;
    AUTO_FREE double *values = xcalloc(design->n_terms + 1, sizeof(double));
    gram_start(gram, design->n_terms);
    for (size_t i = 0; i < training->rows->count; i++) {
        size_t at = training->rows->at[i];
        const double *row = problem_row(problem, at);
        double times = design->times < 0 ? 1 : row[design->times];
        if (times == 0 || (design->is_product && problem->target[at] <= 0))
            continue;
        model_term_values(problem->set, design, row, values);
        double target = problem->target[at];
        values[design->n_terms] = design->is_product ? log(target) : target / times;
        /* An error in what is fitted is this many times as large in the target itself. */
        double gain = design->is_product ? target : times;
        gram_add(gram, values, weights ? weights[i] * gain : 1);
    }
    gram_finish(gram);
}

/* If the term limit does not allow every counter, those that explain most in the simplest form are
 * kept. */
static void order_counters(struct training *training, const struct form *simplest)
{
    AUTO_MODEL struct model design;
    AUTO_GRAM struct gram gram = {0};
    make_design(training, simplest, &design);
    sum_products(training, &design, training->weights, &gram);
    AUTO_FREE size_t *order = xcalloc(design.n_terms, sizeof(*order));
    gram_order(&gram, order);
    training->n_counters = 0;
    for (size_t i = 0; i < design.n_terms; i++)
        if (design.terms[order[i]].input >= 0)
            training->counters[training->n_counters++] = design.terms[order[i]].input;
}

struct training *training_new(const struct problem *problem, const struct rows *rows)
{
    struct training *training = xcalloc(1, sizeof(*training));
    training->problem = problem;
    training->rows = rows;
    training->weights = xcalloc(rows->count, sizeof(double));
    const struct form *simplest = form_named("linear", problem->kind);
    describe_target(training);
    describe_counters(training, simplest);
    order_counters(training, simplest);
    return training;
}

void training_free(struct training *training)
{
    free(training->weights);
    free(training);
}

/* The design's terms that the solver keeps. */
static void solve(const struct gram *gram, const struct model *design, struct solver solver,
                  const bool *allowed, struct model *model)
{
    AUTO_FREE double *coefficients = xcalloc(design->n_terms, sizeof(double));
    *model = (struct model){.kind = design->kind,
                            .times = design->times,
                            .floor = design->floor,
                            .is_product = design->is_product};
    if (!gram_solve(gram, &solver, allowed, coefficients))
        return;
    for (size_t i = 0; i < design->n_terms; i++) {
        if (coefficients[i] == 0)
            continue;
        struct model_term *term = APPEND(model->terms, model->n_terms);
        *term = design->terms[i];
        term->coefficient = coefficients[i];
    }
}

static struct solver solver_for(const struct form *form, int variant)
{
    struct solver solver = variants[variant];
    /* A time is never negative, so a sum of non-negative costs gets no negative constant either. */
    solver.free_intercept = !solver.non_negative || form->basis != BASIS_COUNTS;
    /* Powers of one quantity are nearly dependent, and free signs on them extrapolate wildly. */
    if (variant == SPARSE_FREE && form->frequency.count > 1)
        solver.ridge = 1e-5;
    return solver;
}

/* Weights under which least squares minimises the mean of the relative errors' sizes. */
static void reweigh(const struct training *training, const struct model *model, double *weights)
{
    const struct problem *problem = training->problem;
    const struct rows *rows = training->rows;
    struct model unbounded = *model;
    unbounded.floor = -INFINITY;
    for (size_t i = 0; i < rows->count; i++) {
        double predicted =
            model_predict(problem->set, &unbounded, problem_row(problem, rows->at[i]));
        weights[i] = training_error(training, predicted, problem->target[rows->at[i]]);
    }
    size_t count = MIN(rows->count, QUANTILE_ROWS);
    double errors[QUANTILE_ROWS];
    for (size_t i = 0; i < count; i++)
        errors[i] = weights[spread_row(rows, i, count)];
    double median = fmax(quantile(errors, count, 0.5), 1e-9);
    /* With few rows for each term, the residuals understate the real errors, so their floor is
     * raised. */
    double least = median * (0.5 + 10.0 * model->n_terms / rows->count);
    for (size_t i = 0; i < rows->count; i++) {
        double error = fmax(weights[i], least);
        double trust = fmin(1, fmax(OUTLIER * median, 0.25) / error);
        weights[i] = trust / sqrt(error) / error_scale(training, problem->target[rows->at[i]]);
    }
}

static void regress_robustly(const struct training *training, const struct form *form,
                             const struct model *design, int wanted, struct model *models)
{
    AUTO_FREE double *weights = xmemdup(training->weights, training->rows->count, sizeof(double));
    for (int round = 0; round < REWEIGHTINGS; round++) {
        AUTO_GRAM struct gram gram = {0};
        AUTO_MODEL struct model model;
        sum_products(training, design, weights, &gram);
        solve(&gram, design,
              solver_for(form, form->non_negative ? SPARSE_NON_NEGATIVE : SPARSE_FREE), NULL,
              &model);
        if (model.n_terms)
            reweigh(training, &model, weights);
    }
    AUTO_GRAM struct gram gram = {0};
    sum_products(training, design, weights, &gram);
    for (int i = 0; i < N_VARIANTS; i++)
        if ((wanted == i || wanted == EVERY_VARIANT) &&
            (variants[i].non_negative || !form->non_negative) &&
            (i == SPARSE_FREE || !form->product) &&
            (!variants[i].sparse || training->problem->selects))
            solve(&gram, design, solver_for(form, i), NULL, &models[i]);
}

static bool has_counter(const struct model *model)
{
    for (size_t i = 0; i < model->n_terms; i++)
        if (model->terms[i].input >= 0)
            return true;
    return false;
}

static void regress_plainly(const struct training *training, const struct model *design, int wanted,
                            struct model *models)
{
    const struct solver solver = {.non_negative = true, .free_intercept = true};
    AUTO_GRAM struct gram gram = {0};
    sum_products(training, design, NULL, &gram);
    if (!training->problem->selects) {
        solve(&gram, design, solver, NULL, &models[0]);
        return;
    }
    AUTO_FREE bool *allowed = xcalloc(MUMMI_LEVELS * design->n_terms, sizeof(bool));
    mummi_select(training->problem, training->rows, design, allowed);
    for (int i = 0; i < MUMMI_LEVELS; i++) {
        if (wanted != i && wanted != EVERY_VARIANT)
            continue;
        /* A counter that falls as the target rises gets no coefficient. If none is left, the next
         * looser selection is tried. */
        for (int level = i; level < MUMMI_LEVELS && !has_counter(&models[i]); level++) {
            model_release(&models[i]);
            solve(&gram, design, solver, allowed + level * design->n_terms, &models[i]);
        }
    }
}

void regress(const struct training *training, const struct form *form, int variant,
             struct model models[N_VARIANTS])
{
    AUTO_MODEL struct model design;
    memset(models, 0, N_VARIANTS * sizeof(*models));
    make_design(training, form, &design);
    if (form->published || (form->non_negative && !training->problem->selects))
        regress_plainly(training, &design, variant, models);
    else
        regress_robustly(training, form, &design, variant, models);
}
