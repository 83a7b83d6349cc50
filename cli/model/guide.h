/* The rate form has no negative coefficient. It is seldom the most accurate, but it extrapolates
 * safely to other workloads, so these functions use it to stabilize a model of another form. */
#pragma once

#include "cli/model/forms.h"

/* Makes the model a weighted mean of itself and the rate form, fitted to `sample`. Gives the weight
 * that the rate form got: `weight`, or 0 if the two are not sums of one kind. */
double guide_blend(const struct problem *problem, const struct rows *sample, double weight,
                   struct model *model);

/* Gives the model a guide, fitted to `sample`, with the widest ratios between the two on `rows`,
 * so that no prediction changes there. Does nothing if either is ever negative. */
void guide_add(const struct problem *problem, const struct rows *sample, const struct rows *rows,
               struct model *model);
