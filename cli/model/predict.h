/* A model's predictions for the rows of a table. */
#pragma once

#include "cli/model/input_table.h"

/* Asks the table for the set's inputs; those that `model` does not use may be absent. */
void predict_want(const struct model_set *set, const struct model *model,
                  struct input_table *table);

/* Empties the impossible cells, and gives
 * {target, predictions: [number or null], outside_range: [bool], warnings: [{row, line, message}]}
 * with rows counted from 0; a new reference. Only the first warnings are spelt out. */
json_t *predict_table(const struct model_set *set, const struct model *model,
                      struct input_table *table);
