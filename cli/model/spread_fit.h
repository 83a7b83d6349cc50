/* Records in a model how its training rows were spread: see lib/model/spread.h. */
#pragma once

#include "cli/model/search.h"

/* `inputs` says which inputs could have had an effect, including those that the fit left out as
 * constant or as copies. Leaves the model without a spread if its numbers overflow. */
void spread_fit(const struct problem *problem, const struct rows *rows, const bool *inputs,
                struct outcome *outcome);
