/* Finds a table's header, and the wanted columns in it. */
#pragma once

#include "cli/model/input_table.h"
#include "cli/model/records.h"

#define NO_FIELD SIZE_MAX

/* Where a wanted column is. A second field of the same name is its twin. */
struct place {
    size_t field, twin;
};

/* Leaves `records` on the header, and fills one place for each of the table's columns. */
int header_find(struct input_table *table, const char *text, struct records *records,
                struct place *places, struct error *error);
