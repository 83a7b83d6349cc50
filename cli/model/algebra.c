#include "cli/model/algebra.h"

#include <dlfcn.h>
#include <lapacke.h>

#include "lib/util/alloc.h"

#define LAPACKE_LIBRARY "liblapacke.so.3"
#define BLOCK_ROWS 64

/* Keeps a system with dependent columns solvable, and is lost in the rounding of any other. */
#define LEAST_RIDGE 1e-13

/* A column counts as a combination of the others if less than this of it is independent of them. */
#define LEAST_PIVOT 1e-9

/* An error this small, on a target of length 1, is rounding. */
#define LEAST_ERROR 1e-12

static __typeof__(LAPACKE_dposv_work) *solve_positive;
static __typeof__(LAPACKE_dpotrf_work) *factor_positive;
static __typeof__(LAPACKE_dsyev) *solve_eigen;

int algebra_load(struct error *error)
{
    /* Threads only slow matrices this small, and would take the cores of running jobs. */
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    setenv("OMP_NUM_THREADS", "1", 1);
    void *library = dlopen(LAPACKE_LIBRARY, RTLD_LAZY);
    if (!library || !(solve_positive = dlsym(library, "LAPACKE_dposv_work")) ||
        !(factor_positive = dlsym(library, "LAPACKE_dpotrf_work")) ||
        !(solve_eigen = dlsym(library, "LAPACKE_dsyev")))
        return FAIL(error, ENOENT,
                    "fitting needs LAPACKE (the package liblapacke, or lapack on RHEL): %s",
                    dlerror());
    return 0;
}

bool algebra_eigen(double *matrix, size_t size, double *values)
{
    return solve_eigen(LAPACK_COL_MAJOR, 'V', 'U', size, matrix, size, values) == 0;
}

void gram_start(struct gram *gram, size_t n_terms)
{
    size_t size = n_terms + 1;
    *gram = (struct gram){.n_terms = n_terms,
                          .sums = xcalloc(size * size, sizeof(double)),
                          .norms = xcalloc(size, sizeof(double)),
                          .block = xcalloc((size + 3) * BLOCK_ROWS, sizeof(double))};
}

void gram_release(struct gram *gram)
{
    free(gram->sums);
    free(gram->norms);
    free(gram->block);
}

/* Most of a fit's time is spent here. The reference BLAS, which is what many nodes have, does not
 * use vector registers; the block has three columns of zeros to round up to. */
static void add_block(struct gram *gram, size_t rows)
{
    typedef double pair __attribute__((vector_size(16), aligned(8), may_alias));
    const size_t size = gram->n_terms + 1, stride = BLOCK_ROWS / 2;
    const pair *block = (const pair *)gram->block;
    for (size_t i = 0; i < size; i++) {
        for (size_t j = 0; j <= i; j += 4) {
            const pair *a = block + i * stride, *b = block + j * stride;
            pair sum0 = {0}, sum1 = {0}, sum2 = {0}, sum3 = {0};
            for (size_t k = 0; k < (rows + 1) / 2; k++) {
                sum0 += a[k] * b[k];
                sum1 += a[k] * b[k + stride];
                sum2 += a[k] * b[k + 2 * stride];
                sum3 += a[k] * b[k + 3 * stride];
            }
            const pair sums[] = {sum0, sum1, sum2, sum3};
            for (size_t k = 0; k < 4 && j + k <= i; k++)
                gram->sums[i * size + j + k] += sums[k][0] + sums[k][1];
        }
    }
}

void gram_add(struct gram *gram, const double *row, double factor)
{
    size_t at = gram->n_rows++ % BLOCK_ROWS;
    for (size_t i = 0; i <= gram->n_terms; i++)
        gram->block[i * BLOCK_ROWS + at] = row[i] * factor;
    if (at == BLOCK_ROWS - 1)
        add_block(gram, BLOCK_ROWS);
}

void gram_finish(struct gram *gram)
{
    size_t size = gram->n_terms + 1, waiting = gram->n_rows % BLOCK_ROWS;
    for (size_t i = 0; i < size; i++)
        gram->block[i * BLOCK_ROWS + waiting] = 0;
    add_block(gram, waiting);
    for (size_t i = 0; i < size; i++) {
        double square = gram->sums[i * size + i];
        gram->norms[i] = square > 0 ? sqrt(square) : 1;
        for (size_t j = 0; j <= i; j++) {
            double sum = gram->sums[i * size + j] / gram->norms[i] / gram->norms[j];
            gram->sums[i * size + j] = gram->sums[j * size + i] = sum;
        }
    }
}

bool gram_factor(const struct gram *gram, double ridge, double *factor)
{
    size_t size = gram->n_terms + 1;
    AUTO_FREE double *matrix = xmemdup(gram->sums, size * size, sizeof(double));
    for (size_t i = 0; i < size; i++)
        matrix[i * size + i] += ridge;
    bool finite = factor_positive(LAPACK_COL_MAJOR, 'U', size, matrix, size) == 0;
    for (size_t i = 0; i < size; i++)
        for (size_t j = 0; j <= i; j++, factor++) {
            *factor = matrix[i * size + j] * gram->norms[i];
            finite &= isfinite(*factor) != 0;
        }
    return finite;
}

static bool is_free(const struct solver *solver, size_t term)
{
    return term == 0 && solver->free_intercept;
}

static double ridge_of(const struct solver *solver, size_t term)
{
    return LEAST_RIDGE + (is_free(solver, term) ? 0 : solver->ridge);
}

/* Least squares on the terms that are taken. */
static bool solve_taken(const struct gram *gram, const struct solver *solver, const bool *taken,
                        double *solution)
{
    size_t size = gram->n_terms + 1, count = 0;
    AUTO_FREE size_t *terms = xcalloc(size, sizeof(*terms));
    for (size_t i = 0; i < gram->n_terms; i++) {
        solution[i] = 0;
        if (taken[i])
            terms[count++] = i;
    }
    AUTO_FREE double *matrix = xcalloc(count * (count + 1), sizeof(double));
    double *right = matrix + count * count;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = i; j < count; j++)
            matrix[i * count + j] = gram->sums[terms[i] * size + terms[j]];
        matrix[i * count + i] += ridge_of(solver, terms[i]);
        right[i] = gram->sums[terms[i] * size + gram->n_terms];
    }
    if (count && solve_positive(LAPACK_COL_MAJOR, 'L', count, 1, matrix, count, right, count) != 0)
        return false;
    for (size_t i = 0; i < count; i++)
        solution[terms[i]] = right[i];
    return true;
}

/* The term, not yet taken, along which the error falls fastest; or -1. */
static int steepest_term(const struct gram *gram, const bool *allowed, const bool *taken,
                         const double *solution)
{
    int best = -1;
    double steepest = 1e-11;
    for (size_t i = 0; i < gram->n_terms; i++) {
        if (taken[i] || !allowed[i])
            continue;
        const double *sums = gram->sums + i * (gram->n_terms + 1);
        double slope = sums[gram->n_terms];
        for (size_t j = 0; j < gram->n_terms; j++)
            slope -= sums[j] * solution[j];
        if (slope > steepest) {
            steepest = slope;
            best = (int)i;
        }
    }
    return best;
}

/* Moves towards `goal` until a coefficient reaches zero, and drops that. True if none did. */
static bool step_towards(const struct solver *solver, size_t count, const double *goal, bool *taken,
                         double *solution)
{
    int blocking = -1;
    double step = 1;
    for (size_t i = 0; i < count; i++) {
        if (goal[i] < 0 && !is_free(solver, i) && solution[i] / (solution[i] - goal[i]) <= step) {
            step = solution[i] / (solution[i] - goal[i]);
            blocking = (int)i;
        }
    }
    for (size_t i = 0; i < count; i++)
        solution[i] += step * (goal[i] - solution[i]);
    if (blocking >= 0) {
        taken[blocking] = false;
        solution[blocking] = 0;
    }
    return blocking < 0;
}

/* Lawson and Hanson's active sets. */
static bool solve_non_negative(const struct gram *gram, const struct solver *solver,
                               const bool *allowed, double *solution)
{
    AUTO_FREE bool *taken = xcalloc(gram->n_terms, sizeof(bool));
    AUTO_FREE double *goal = xcalloc(gram->n_terms, sizeof(double));
    memset(solution, 0, gram->n_terms * sizeof(double));
    taken[0] = solver->free_intercept;
    for (size_t round = 0; round < 6 * gram->n_terms; round++) {
        if (!solve_taken(gram, solver, taken, goal))
            return false;
        if (!step_towards(solver, gram->n_terms, goal, taken, solution))
            continue;
        int term = steepest_term(gram, allowed, taken, solution);
        if (term < 0)
            break;
        taken[term] = true;
    }
    return true;
}

/* Goodnight's sweep, which takes a term into the regression or out again. The last column then
 * holds the coefficients of the terms that are in, and the last cell the squared error. */
static void sweep(double *matrix, size_t size, size_t term)
{
    double *pivot_row = matrix + term * size, pivot = pivot_row[term];
    for (size_t j = 0; j < size; j++)
        pivot_row[j] /= pivot;
    for (size_t i = 0; i < size; i++) {
        if (i == term)
            continue;
        double *row = matrix + i * size, factor = row[term];
        for (size_t j = 0; j < size; j++)
            row[j] -= factor * pivot_row[j];
        row[term] = -factor / pivot;
    }
    pivot_row[term] = 1 / pivot;
}

/* How much the squared error would change if the term were swept. */
static double worth(const double *matrix, size_t size, size_t term)
{
    double pivot = matrix[term * size + term], product = matrix[term * size + size - 1];
    return pivot > LEAST_PIVOT ? product * product / pivot : 0;
}

/* Takes the best term while it is significant by the extended Bayesian criterion, and drops any
 * that is so no longer. */
static void choose_stepwise(const struct gram *gram, const struct solver *solver,
                            const bool *allowed, bool *taken)
{
    size_t size = gram->n_terms + 1, count = 0;
    AUTO_FREE double *matrix = xmemdup(gram->sums, size * size, sizeof(double));
    for (size_t i = 0; i < gram->n_terms; i++)
        matrix[i * size + i] += ridge_of(solver, i);
    if ((taken[0] = solver->free_intercept))
        sweep(matrix, size, count++);
    double penalty = log(gram->n_rows) + log(gram->n_terms);
    for (size_t round = 0; round < 3 * size; round++) {
        double error = fmax(matrix[size * size - 1], LEAST_ERROR);
        double spare = fmax((double)gram->n_rows - count - 1, 0.5);
        double to_enter = count ? error * (1 - exp(-penalty / spare)) : 0;
        double to_stay = error * (exp(penalty / (spare + 1)) - 1) / 2;
        int enter = -1, leave = -1;
        for (size_t i = solver->free_intercept; i < gram->n_terms; i++) {
            bool wrong_sign = solver->non_negative && matrix[i * size + size - 1] < 0;
            double value = wrong_sign ? 0 : worth(matrix, size, i);
            if (taken[i] && count > 1 && value < to_stay) {
                to_stay = value;
                leave = (int)i;
            } else if (!taken[i] && allowed[i] && value > fmax(to_enter, LEAST_ERROR)) {
                to_enter = value;
                enter = (int)i;
            }
        }
        int term = leave >= 0 ? leave : count + 2 <= gram->n_rows ? enter : -1;
        if (term < 0)
            break;
        sweep(matrix, size, term);
        count = taken[term] ? count - 1 : count + 1;
        taken[term] = !taken[term];
    }
}

bool gram_solve(const struct gram *gram, const struct solver *solver, const bool *allowed,
                double *coefficients)
{
    size_t count = gram->n_terms;
    AUTO_FREE bool *terms = xcalloc(2 * count, sizeof(bool));
    for (size_t i = 0; i < count; i++)
        terms[i] = !allowed || allowed[i];
    bool *chosen = solver->sparse ? terms + count : terms;
    if (solver->sparse)
        choose_stepwise(gram, solver, terms, chosen);
    bool solved = solver->non_negative ? solve_non_negative(gram, solver, chosen, coefficients)
                                       : solve_taken(gram, solver, chosen, coefficients);
    for (size_t i = 0; solved && i < count; i++) {
        coefficients[i] *= gram->norms[count] / gram->norms[i];
        solved = isfinite(coefficients[i]);
    }
    return solved;
}

void gram_order(const struct gram *gram, size_t *order)
{
    size_t size = gram->n_terms + 1;
    AUTO_FREE double *matrix = xmemdup(gram->sums, size * size, sizeof(double));
    for (size_t i = 0; i < gram->n_terms; i++)
        order[i] = i;
    for (size_t at = 0; at < gram->n_terms; at++) {
        size_t best = at;
        for (size_t i = at; at && i < gram->n_terms; i++)
            if (worth(matrix, size, order[i]) > worth(matrix, size, order[best]))
                best = i;
        size_t term = order[best];
        order[best] = order[at];
        order[at] = term;
        if (worth(matrix, size, term) > 0)
            sweep(matrix, size, term);
    }
}
