#include "cli/model/search.h"

#include "cli/model/guide.h"
#include "cli/model/regress.h"
#include "cli/model/statistics.h"
#include "lib/util/alloc.h"

#define FOLDS 5

/* A small table gets more folds: each then holds out fewer rows, and the extra fits are cheap. */
#define FEW_ROWS 40
#define FOLDS_OF_FEW 10
#define FOLDS_OF_MANY 3

/* Further folds of rows would not change the error's first two digits. */
#define ENOUGH_TESTED 5000

/* Forms are compared on a sample, of about this many cells; the winner is fitted to every row. */
#define SEARCH_CELLS 60000
#define SEARCH_MIN_SAMPLE 1200
#define SEARCH_MAX_SAMPLE 5000

/* Further terms are mostly more powers of the same counters, which a ridge holds back. */
#define FULL_PENALTY_TERMS 8

/* A smaller weight of the rate form is not worth its terms. */
#define LEAST_WEIGHT 0.1

/* No meter is this accurate. A smaller error means that the target was computed by this very
 * formula. */
#define LAW 1e-3

/* Errors below this are rounding, and equal. */
#define EXACT 1e-7

struct folds {
    size_t count;
    size_t units; /* the number of groups, or rows, in all folds */
    bool by_group;
    size_t *of_row;
};

struct choice {
    const struct form *form;
    int variant;
    double loss; /* for each held-out row */
    double rate_weight;
};

struct score {
    double loss, terms;
};

static size_t random_below(uint64_t *state, size_t bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 33) % bound;
}

void rows_sample(const struct rows *rows, size_t most, struct rows *sample)
{
    uint64_t state = 1;
    *sample = (struct rows){xcalloc(MIN(rows->count, most), sizeof(size_t)), 0};
    for (size_t i = 0; i < rows->count; i++)
        if (random_below(&state, rows->count - i) < most - sample->count)
            sample->at[sample->count++] = rows->at[i];
}

/* Assigns groups to folds in turn. Rows are shuffled first, since tables often repeat a pattern. */
static void make_folds(const struct problem *problem, const struct rows *rows, size_t wanted,
                       struct folds *folds)
{
    AUTO_FREE size_t *place = xcalloc(problem->n_groups, sizeof(*place));
    size_t groups = 0;
    for (size_t i = 0; problem->groups && i < rows->count; i++)
        if (!place[problem->groups[rows->at[i]]])
            place[problem->groups[rows->at[i]]] = ++groups;
    folds->by_group = groups > 1;
    folds->units = folds->by_group ? groups : rows->count;
    folds->count = MIN(folds->units, rows->count < FEW_ROWS ? FOLDS_OF_FEW : wanted);
    folds->of_row = xcalloc(rows->count, sizeof(size_t));
    uint64_t state = 1;
    for (size_t i = 0; i < rows->count; i++) {
        if (folds->by_group) {
            folds->of_row[i] = place[problem->groups[rows->at[i]]] % folds->count;
            continue;
        }
        size_t other = random_below(&state, i + 1);
        folds->of_row[i] = folds->of_row[other];
        folds->of_row[other] = i % folds->count;
    }
}

static void split(const struct rows *rows, const struct folds *folds, size_t fold,
                  struct rows *train, struct rows *test)
{
    *train = (struct rows){xcalloc(rows->count, sizeof(size_t)), 0};
    *test = (struct rows){xcalloc(rows->count, sizeof(size_t)), 0};
    for (size_t i = 0; i < rows->count; i++) {
        struct rows *part = folds->of_row[i] == fold ? test : train;
        part->at[part->count++] = rows->at[i];
    }
}

static double row_error(const struct training *training, const struct model *model, size_t row)
{
    const struct problem *problem = training->problem;
    double predicted = model_predict(problem->set, model, problem_row(problem, row));
    return training_error(training, predicted, problem->target[row]);
}

/* Bounded, so that a few faulty rows do not decide between forms. */
static double row_loss(const struct training *training, const struct model *model, size_t row)
{
    return model->n_terms ? log1p(fmin(row_error(training, model, row), SEARCH_FAR_OFF)) : NAN;
}

static void score_form(const struct training *training, const struct form *form,
                       const struct rows *test, struct score scores[N_VARIANTS])
{
    struct model models[N_VARIANTS];
    regress(training, form, EVERY_VARIANT, models);
    for (int i = 0; i < N_VARIANTS; i++) {
        for (size_t j = 0; j < test->count; j++)
            scores[i].loss += row_loss(training, &models[i], test->at[j]);
        scores[i].terms += (double)models[i].n_terms * test->count;
        model_release(&models[i]);
    }
}

/* The weight of the rate form in a mean with the best form. A narrow win on few workloads is mostly
 * chance, and the mean then does better. The weight follows the ratio of the two losses, more
 * sharply with the square root of the number of groups or rows tested. */
static double weigh_rate(const struct problem *problem, const struct score *scores,
                         struct choice best, size_t units)
{
    const struct form *rate = form_named("rate", problem->kind);
    bool sparse = best.variant == SPARSE_NON_NEGATIVE || best.variant == SPARSE_FREE;
    /* A sparse model is easy to read, so it is shown unmixed. */
    if (problem->form || !best.form || best.form == rate || (sparse && !best.form->published))
        return 0;
    double odds = pow(ratio(scores[(best.form - forms) * N_VARIANTS + best.variant].loss,
                            scores[(rate - forms) * N_VARIANTS + DENSE_NON_NEGATIVE].loss),
                      sqrt((double)units));
    double weight = odds / (1 + odds);
    return weight >= LEAST_WEIGHT ? weight : 0;
}

static struct choice choose(const struct problem *problem, const struct rows *rows)
{
    size_t n_forms = 0;
    while (forms[n_forms].name)
        n_forms++;
    AUTO_FREE struct score *scores = xcalloc(n_forms * N_VARIANTS, sizeof(*scores));
    struct folds folds;
    bool many = rows->count * problem->set->n_inputs > SEARCH_CELLS / 2;
    make_folds(problem, rows, many ? FOLDS_OF_MANY : FOLDS, &folds);
    for (size_t fold = 0; folds.count > 1 && fold < folds.count; fold++) {
        AUTO_ROWS struct rows train, test;
        split(rows, &folds, fold, &train, &test);
        AUTO(training_free) struct training *training = training_new(problem, &train);
        for (size_t i = 0; i < n_forms; i++)
            if (form_suits(&forms[i], problem))
                score_form(training, &forms[i], &test, scores + i * N_VARIANTS);
    }
    free(folds.of_row);

    /* The lowest of many cross-validation errors is optimistic, more so with more terms, so terms
     * are penalized. */
    struct choice best = {0};
    double lowest = INFINITY, count = (double)rows->count;
    for (size_t i = 0; i < n_forms * N_VARIANTS; i++) {
        double terms = scores[i].terms / count;
        terms = fmin(terms, FULL_PENALTY_TERMS + (terms - FULL_PENALTY_TERMS) / 4);
        double cost = (scores[i].loss / count + EXACT) * (1 + terms / count);
        if (form_suits(&forms[i / N_VARIANTS], problem) && cost < lowest * (1 - 1e-4)) {
            lowest = cost;
            best = (struct choice){&forms[i / N_VARIANTS], (int)(i % N_VARIANTS),
                                   scores[i].loss / count};
        }
    }
    best.rate_weight = weigh_rate(problem, scores, best, folds.units);
    return best;
}

static bool needs_guide(struct choice choice)
{
    bool all_positive = choice.form->published || choice.variant <= DENSE_NON_NEGATIVE;
    bool proportional = !choice.form->roots && choice.form->frequency.count == 1;
    return choice.loss > LAW && (!all_positive || !proportional || choice.rate_weight > 0);
}

/* Chooses on `sample` and fits to the training rows. Fills all of the outcome but its errors. */
static void fit_best(const struct training *training, const struct rows *sample,
                     struct outcome *outcome)
{
    struct choice choice = choose(training->problem, sample);
    *outcome = (struct outcome){.form = choice.form, .relative = training->relative};
    if (!choice.form)
        return;
    struct model models[N_VARIANTS], *model = &outcome->model;
    regress(training, choice.form, choice.variant, models);
    *model = models[choice.variant];
    if (model->n_terms && choice.rate_weight > 0)
        outcome->rate_weight = guide_blend(training->problem, sample, choice.rate_weight, model);
    if (model->n_terms && needs_guide(choice))
        guide_add(training->problem, sample, training->rows, model);
}

static void sample_for_search(const struct problem *problem, const struct rows *rows,
                              struct rows *sample)
{
    size_t most = SEARCH_CELLS / problem->set->n_inputs;
    rows_sample(rows, MIN(MAX(most, SEARCH_MIN_SAMPLE), SEARCH_MAX_SAMPLE), sample);
}

/* Repeats the whole search without `test`, and adds the errors there to the outcome's sums. */
static void test_fold(const struct problem *problem, const struct rows *train,
                      const struct rows *test, double *errors, struct outcome *outcome)
{
    AUTO_ROWS struct rows sample;
    sample_for_search(problem, train, &sample);
    AUTO(training_free) struct training *training = training_new(problem, &sample);
    struct outcome fitted;
    fit_best(training, &sample, &fitted);
    AUTO_MODEL struct model model = fitted.model;
    for (size_t i = 0; i < test->count; i++) {
        double of_mean = training_error(training, training->mean, problem->target[test->at[i]]);
        double error = model.n_terms ? row_error(training, &model, test->at[i]) : of_mean;
        errors[outcome->tested_rows++] = error;
        outcome->far_rows += error > SEARCH_FAR_OFF;
        outcome->error += error;
        outcome->mean_error += of_mean;
    }
}

static void validate(const struct problem *problem, const struct rows *rows,
                     struct outcome *outcome)
{
    AUTO_FREE double *errors = xcalloc(rows->count, sizeof(double));
    struct folds folds;
    make_folds(problem, rows, FOLDS, &folds);
    outcome->by_group = folds.by_group;
    while (outcome->folds < folds.count &&
           (folds.by_group || outcome->tested_rows < ENOUGH_TESTED)) {
        AUTO_ROWS struct rows train, test;
        split(rows, &folds, outcome->folds++, &train, &test);
        test_fold(problem, &train, &test, errors, outcome);
    }
    free(folds.of_row);
    outcome->error /= outcome->tested_rows;
    outcome->mean_error /= outcome->tested_rows;
    outcome->median_error = quantile(errors, outcome->tested_rows, 0.5);
}

void search(const struct problem *problem, const struct rows *rows, struct outcome *outcome)
{
    AUTO_ROWS struct rows sample;
    sample_for_search(problem, rows, &sample);
    AUTO(training_free) struct training *training = training_new(problem, rows);
    fit_best(training, &sample, outcome);
    if (outcome->model.n_terms)
        validate(problem, rows, outcome);
}
