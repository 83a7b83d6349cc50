#include "cli/model/implausible.h"

/* A negative count that was printed as an unsigned one is at least this. */
#define WRAPPED 0x1p63

/* No CPU's highest and lowest frequency differ by this factor, so a wider range means mixed
 * units. */
#define WIDEST_SPAN 50

static bool has_events(const struct input_table *table, size_t row)
{
    for (size_t i = 0; i < table->n_columns; i++)
        if (table->columns[i].use == INPUT_COUNTER && table->columns[i].values[row] > 0)
            return true;
    return false;
}

static bool is_impossible(const struct input_table *table, const struct column *column, size_t row)
{
    double value = column->values[row];
    switch (column->use) {
    case INPUT_CYCLES:
        return value < 0 || value >= WRAPPED || (value == 0 && has_events(table, row));
    case INPUT_COUNTER:
        return value < 0 || value >= WRAPPED;
    case USE_TARGET:
        return column->kind == KIND_OTHER ? value == -1 : value <= 0;
    case USE_GROUP:
    case USE_OTHER:
        return false;
    default:
        return value <= 0;
    }
}

void implausible_values(struct input_table *table)
{
    for (size_t i = 0; i < table->n_columns; i++) {
        struct column *column = &table->columns[i];
        size_t count = 0, first = 0;
        double example = 0;
        for (size_t row = 0; row < table->n_rows; row++) {
            if (!is_impossible(table, column, row))
                continue;
            if (!count++) {
                first = row;
                example = column->values[row];
            }
            column->values[row] = NAN;
        }
        if (count)
            add_note(&table->notes, "%s cannot be %g%s: %zu such %s taken as not measured",
                     column->name, example, input_table_line(table, first, "as in").text, count,
                     count == 1 ? "cell was" : "cells were");
    }
}

int implausible_frequency(const struct input_table *table, const struct column *column,
                          double *unit, struct error *error)
{
    const double *values = column->values;
    size_t low = 0, high = 0;
    double logarithms = 0, known = 0;
    for (size_t row = 0; row < table->n_rows; row++) {
        if (isnan(values[row]))
            continue;
        low = values[low] <= values[row] ? low : row;
        high = values[high] >= values[row] ? high : row;
        logarithms += log(values[row]);
        known++;
    }
    double middle = exp(ratio(logarithms, known));
    for (*unit = 1; middle * *unit >= MODEL_MAX_GHZ;)
        *unit /= 1000;
    /* The daemon's own figures are always GHz. */
    if (!table->lines || !(values[high] > WIDEST_SPAN * values[low]))
        return 0;
    size_t odd = values[high] / middle > middle / values[low] ? high : low,
           usual = low + high - odd;
    return FAIL(error, EINVAL,
                "line %zu, column \"%s\": %.10g is too far from the %.10g of line %zu to be a "
                "frequency in the same unit: use one unit throughout",
                table->lines[odd], column->name, values[odd], values[usual], table->lines[usual]);
}
