/* Finds the cells that are numbers, but cannot be measurements. */
#pragma once

#include "cli/model/input_table.h"

/* Empties them, with a note for each column: a negative count, no cycles beside other counts, and
 * a frequency, duration, core count, runtime, power or energy that is not positive. */
void screen_values(struct sheet *sheet);

/* What turns the column into GHz, be it in Hz, kHz, MHz or GHz. -EINVAL, with the line, if it is
 * in more than one. */
int screen_frequency(const struct sheet *sheet, const struct column *column, double *unit,
                     struct error *error);
