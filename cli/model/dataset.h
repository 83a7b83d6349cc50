/* A table prepared for regression: only complete rows, and no constant or duplicate column. */
#pragma once

#include "cli/model/input_table.h"
#include "cli/model/problem.h"

struct dataset {
    struct model_set *set; /* its inputs, with their ranges and the typical row */
    double *values;        /* one for each input, row by row */
    bool usable[MODEL_MAX_INPUTS];
    struct rows rows; /* those with every input, and some target */
    int *groups;      /* NULL for none */
    size_t n_groups;
};

/* Adds notes to the table on all that it leaves out. Rows keep their indices. */
int dataset_from_table(struct input_table *table, struct dataset *dataset, struct error *error);
void dataset_release(struct dataset *dataset);
#define AUTO_DATASET __attribute__((cleanup(dataset_release)))

/* Notes where the column is empty, if it is, and what came of that. */
void note_gaps(struct input_table *table, const struct column *column, const char *outcome);
