/* The effects of a change, and which of them the training runs determine. */
#pragma once

#include "lib/model/scenario.h"

/* Each array has an item for each of a scenario's figures. */
struct effects {
    struct question question; /* as it was answered: correlated counters may have been added */
    struct scenario after;
    double margins[FIGURE_COUNT]; /* in percent of the figure before; NAN if the file has none */
    bool known[FIGURE_COUNT];
    struct error reason; /* why some figure is not known; empty if all are */
    bool holds_cycles;   /* their own model could not say how they change */
};

void effects_find(const struct model_set *set, const struct question *question,
                  const struct scenario *before, struct effects *effects);
