/* One way of running the work, and what the models say of it. */
#pragma once

#include "lib/model/question.h"

/* The figures of a scenario. Those of model i are at FIGURE_TARGET + i and FIGURE_ENERGY + i. */
enum {
    FIGURE_TARGET,                                     /* in the target's own unit */
    FIGURE_ENERGY = FIGURE_TARGET + MODEL_MAX_TARGETS, /* in joules; NAN if it gives none */
    FIGURE_COUNT = FIGURE_ENERGY + MODEL_MAX_TARGETS
};

struct scenario {
    double row[MODEL_MAX_INPUTS];
    bool is_set[MODEL_MAX_INPUTS];       /* by the question, so that it follows no other input */
    const char *cause[MODEL_MAX_INPUTS]; /* why an input differs from the starting point's */
    double figures[FIGURE_COUNT];
};

/* The index of the model of runtime, or -1. */
int scenario_runtime_model(const struct model_set *set);

/* The typical training run, with the question's `from`. */
void scenario_start(const struct model_set *set, const struct question *question,
                    struct scenario *start);

/* Applies the question's changes. Counts of time and the duration follow; every other count stays.
 * The prediction of `raised`, which may be NULL, is multiplied by `factor`, to see what an error in
 * that model would do. */
void scenario_change(const struct model_set *set, const struct question *question,
                     const struct scenario *before, const struct model *raised, double factor,
                     struct scenario *after);

/* In percent of `before`. */
double change_percent(double before, double after);
