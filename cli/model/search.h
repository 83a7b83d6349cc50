/* Chooses a form by cross-validation, and measures the error of that whole procedure on rows that
 * took no part in it. The same rows always give the same result. */
#pragma once

#include "cli/model/forms.h"

#define SEARCH_MIN_ROWS 6
#define SEARCH_FAR_OFF 2.0

/* Errors are shares of the target. */
struct outcome {
    struct model model; /* with no terms if nothing could be fitted; the caller releases it */
    const struct form *form;
    double rate_weight;         /* of the rate form, where the model is a mean of both */
    double error, median_error; /* on held-out rows */
    double mean_error;          /* of predicting the training rows' mean, on the same rows */
    size_t folds, tested_rows;
    size_t far_rows; /* those with an error past SEARCH_FAR_OFF */
    bool by_group;
    bool relative; /* false if errors are shares of the target's mean size */
};

void search(const struct problem *problem, const struct rows *rows, struct outcome *outcome);

/* At most `most` of the rows, drawn with a fixed seed, in their original order. */
void rows_sample(const struct rows *rows, size_t most, struct rows *sample);
