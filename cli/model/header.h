/* Finds a table's header, and the wanted columns in it. */
#pragma once

#include "cli/model/input_table.h"
#include "cli/model/records.h"

#define NO_FIELD SIZE_MAX

/* The position of a wanted column. `twin` is that of a second column with the same name. */
struct place {
    size_t field, twin;
};

/* Leaves `records` on the header, and fills one place for each of the table's columns. */
int header_find(struct input_table *table, const char *text, struct records *records,
                struct place *places, struct error *error);
