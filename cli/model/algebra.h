/* Least squares on the sums of products of a design's columns, so that many variants of a fit cost
 * one pass over the rows. */
#pragma once

#include "lib/util/error.h"

/* Loads LAPACKE, which the solvers need. Linking it would slow the start of every subcommand. */
int algebra_load(struct error *error);

/* The products of `n_terms` columns and, after them, the target. */
struct gram {
    size_t n_terms, n_rows;
    double *sums;  /* (n_terms + 1) squared; the diagonal is 1 once finished */
    double *norms; /* what each column was divided by */
    double *block; /* rows that are waiting to be added */
};

void gram_start(struct gram *gram, size_t n_terms);

/* `row` has n_terms + 1 values, each of which is multiplied by `factor`. */
void gram_add(struct gram *gram, const double *row, double factor);
void gram_finish(struct gram *gram);
void gram_release(struct gram *gram);
#define AUTO_GRAM __attribute__((cleanup(gram_release)))

struct solver {
    bool non_negative;
    bool sparse;         /* takes only the terms that lower the error by more than chance would */
    double ridge;        /* on columns of length 1 */
    bool free_intercept; /* term 0 is always taken, with any sign and no ridge */
};

/* One coefficient for each term, 0 where it is left out. `allowed` may be NULL for all. False if
 * there is no finite solution. */
bool gram_solve(const struct gram *gram, const struct solver *solver, const bool *allowed,
                double *coefficients);

/* Cholesky's factor of the sums of products of all n_terms + 1 columns, as they were added, with
 * `ridge` on columns of length 1. `factor` takes the lower triangle, row by row. False if the sums
 * are not finite. */
bool gram_factor(const struct gram *gram, double ridge, double *factor);

/* Orders the terms by how much each lowers the error after those before it. */
void gram_order(const struct gram *gram, size_t *order);

/* Replaces a symmetric matrix by its eigenvectors, one in each row, by ascending eigenvalue. */
bool algebra_eigen(double *matrix, size_t size, double *values);
