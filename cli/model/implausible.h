/* Finds the cells that are numbers, but cannot be measurements. */
#pragma once

#include "cli/model/input_table.h"

/* Empties them, with a note for each column: a negative count, no cycles beside other counts, and
 * a frequency, duration, core count, runtime, power or energy that is not positive. */
void implausible_values(struct input_table *table);

/* What turns the column into GHz, be it in Hz, kHz, MHz or GHz. -EINVAL, with the line, if it is
 * in more than one. */
int implausible_frequency(const struct input_table *table, const struct column *column,
                          double *unit, struct error *error);
