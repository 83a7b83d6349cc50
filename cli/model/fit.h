/* From a table to a model file's document. */
#pragma once

#include "cli/model/input_table.h"

struct fit_options {
    const char *form; /* NULL to choose */
    bool selects;
    bool skips_targets; /* one that cannot be fitted gets a note, so long as another can */
    const char *app;    /* may be NULL */
};

/* Fits one model for each target column. *document is a new reference. */
int fit_table(struct input_table *table, const struct fit_options *options, json_t **document,
              struct error *error);
