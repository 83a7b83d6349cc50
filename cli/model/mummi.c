#include "cli/model/mummi.h"

#include "cli/model/algebra.h"
#include "cli/model/statistics.h"
#include "lib/util/alloc.h"

#define ROWS_PER_COUNTER 5

/* Enough to tell a correlation to within 0.05. */
#define MAX_ROWS 500

static const struct level {
    double rho, variance;
} levels[MUMMI_LEVELS] = {{0.5, 0.9}, {0.25, 0.95}, {0, 0.99}};

struct columns {
    size_t n_rows, n_terms;
    double *values; /* standardized, term by term */
    double *rho;    /* the size of each counter's correlation with the target; -1 for other terms */
};

static void measure(const struct problem *problem, const struct rows *rows,
                    const struct model *design, struct columns *columns)
{
    size_t count = columns->n_rows;
    AUTO_FREE double *target = xcalloc(count, sizeof(double));
    AUTO_FREE double *terms = xcalloc(design->n_terms, sizeof(double));
    AUTO_FREE double *ranks = xcalloc(count, sizeof(double));
    for (size_t i = 0; i < count; i++) {
        size_t at = rows->at[i * rows->count / count];
        const double *row = problem_row(problem, at);
        double times = design->times < 0 ? 1 : row[design->times];
        target[i] = times != 0 ? problem->target[at] / times : 0;
        model_term_values(problem->set, design, row, terms);
        for (size_t j = 0; j < design->n_terms; j++)
            columns->values[j * count + i] = terms[j];
    }
    standardize_ranks(target, count);
    for (size_t j = 0; j < design->n_terms; j++) {
        memcpy(ranks, columns->values + j * count, count * sizeof(double));
        standardize_ranks(ranks, count);
        columns->rho[j] = design->terms[j].input < 0 ? -1 : fabs(dot(ranks, target, count));
        standardize(columns->values + j * count, count);
    }
}

static void select_level(const struct columns *columns, const struct level *level, size_t most,
                         bool *allowed)
{
    AUTO_FREE size_t *terms = xcalloc(columns->n_terms, sizeof(*terms));
    size_t count = 0, length = columns->n_rows;
    /* Where the frequency explains most, no counter reaches the threshold; the best still does. */
    double threshold = 0;
    for (size_t i = 0; i < columns->n_terms; i++)
        threshold = fmax(threshold, fmin(columns->rho[i], level->rho));
    for (size_t i = 0; i < columns->n_terms; i++) {
        allowed[i] = columns->rho[i] < 0;
        if (columns->rho[i] >= threshold)
            terms[count++] = i;
    }
    AUTO_FREE double *vectors = xcalloc(count * count, sizeof(double));
    AUTO_FREE double *variances = xcalloc(count, sizeof(double));
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j <= i; j++)
            vectors[i * count + j] = dot(columns->values + terms[i] * length,
                                         columns->values + terms[j] * length, length);
    if (!count || !algebra_eigen(vectors, count, variances))
        return;
    double explained = 0;
    for (size_t taken = 0; taken < MIN(count, most) && explained < level->variance; taken++) {
        size_t component = count - 1 - taken, best = 0;
        double heaviest = -1;
        for (size_t i = 0; i < count; i++) {
            double weight = fabs(vectors[component * count + i]) * columns->rho[terms[i]];
            if (!allowed[terms[i]] && weight > heaviest) {
                heaviest = weight;
                best = i;
            }
        }
        allowed[terms[best]] = true;
        explained += variances[component] / count;
    }
}

void mummi_select(const struct problem *problem, const struct rows *rows,
                  const struct model *design, bool *allowed)
{
    size_t count = MIN(rows->count, MAX_ROWS);
    AUTO_FREE double *values = xcalloc(count * design->n_terms, sizeof(double));
    AUTO_FREE double *rho = xcalloc(design->n_terms, sizeof(double));
    struct columns columns = {count, design->n_terms, values, rho};
    measure(problem, rows, design, &columns);
    for (size_t i = 0; i < MUMMI_LEVELS; i++)
        select_level(&columns, &levels[i], MAX(rows->count / ROWS_PER_COUNTER, 1),
                     allowed + i * design->n_terms);
}
