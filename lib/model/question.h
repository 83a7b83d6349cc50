/* A what-if question, read from its text. */
#pragma once

#include "lib/model/what_if.h"

/* NAN stands for what was not asked. */
struct question {
    double from[MODEL_MAX_INPUTS];     /* inputs of the starting point */
    double percent[MODEL_MAX_INPUTS];  /* the change of each counter */
    bool correlated[MODEL_MAX_INPUTS]; /* not asked, but changed with a counter that was */
    double frequency_ghz, cores, slowdown_percent;
};

/* -EINVAL, with the cause, for text that is malformed or asks about what the set has not seen. */
int question_parse(const struct model_set *set, const char *const text[WHAT_IF_KEY_COUNT],
                   struct question *question, struct error *error);
