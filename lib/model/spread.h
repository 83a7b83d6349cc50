/* How well the training rows determine the effect of a change. A model may predict its rows closely
 * and still not know which of two counters costs the time, if they always moved together.
 *
 * The measure is the standard error of least squares on a linear design in all the inputs, whether
 * or not the model kept a term for them, and what that design finds left in the model's errors. */
#pragma once

#include "lib/model/model.h"

/* The design's columns for one row: each term over the prediction, the logarithms of the
 * frequency and the core count, and the relative error if the target was `actual`. For a product,
 * counts enter as logarithms too. `values` takes model_spread_columns() numbers. */
void spread_row(const struct model_set *set, const struct model *model, const double *row,
                double actual, double *values);

struct doubt {
    double error; /* the standard error of the change, as a share of the prediction */
    int input;    /* an unchanged input whose effect it cannot be told from, or -1 */
};

/* For the change of the prediction from one row to the other. The model must have a spread.
 * `changed` says which inputs were changed on purpose. */
struct doubt spread_doubt(const struct model_set *set, const struct model *model,
                          const double *before, const double *after, const bool *changed);
