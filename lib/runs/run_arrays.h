/* A run's lists as JSON arrays: per-CPU totals, steps, thread times and memory. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

struct part {
    const char *name;
    unsigned flag; /* enum run_part */
    /* Where struct run has the array and its length, and where an item has its `values`, if any. */
    size_t items, count, item_size, values;
    const struct part_column *columns;
};

enum { PART_CPUS, PART_STEPS, PART_THREADS, PART_MEMORY, PART_COUNT };
extern const struct part part_table[PART_COUNT];

enum part_form {
    FORM_SHOWN,  /* an object for each item */
    FORM_EXACT,  /* the same, with nothing rounded */
    FORM_PACKED, /* an array for each item, with its counters last, as schema/001_runs.sql reads */
};

size_t part_length(const struct run *run, const struct part *part);
json_t *part_to_json(const struct run *run, const struct part *part, enum part_form form);

/* Adds the items to the run, which has its counters already. `events` is NULL for objects, and for
 * packed items the array of their counters' names. Fails with -EINVAL. */
int part_from_json(struct run *run, const struct part *part, const json_t *items,
                   const json_t *events, struct error *error);
