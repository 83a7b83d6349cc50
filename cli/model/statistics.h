/* Order statistics. */
#pragma once

#include "lib/util/base.h"

/* The value that `share` of them lie below; NAN of none. Reorders the values. */
double quantile(double *values, size_t count, double share);

/* Shifts and scales the values to mean 0 and length 1, or to all 0 if they are equal. */
void standardize(double *values, size_t count);

/* Replaces the values by their standardized ranks, whose dot product is Spearman's rho. */
void standardize_ranks(double *values, size_t count);

double dot(const double *a, const double *b, size_t count);
