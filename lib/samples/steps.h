/* One run's samples, summed over its CPUs into steps of time. */
#pragma once

#include "lib/samples/totals.h"

struct step_cell {
    struct tally tally;
    int64_t value_us, deferred_us; /* the latest tick with a value; the latest deferred one */
};

struct step {
    int64_t end_us, span_us;
    bool on_cpu; /* the run was charged on some CPU */
    struct step_cell *cells;
    size_t n_cells;
};

/* Start with the four times set and the rest zero. */
struct steps {
    int64_t start_us, end_us; /* the run's; 0 for no end */
    int64_t origin_us, step_us;
    struct names columns;
    struct series_index table; /* each entry's `data` is a step */
};

/* The step that has the middle of the run's part of an interval. It lasts as long as `steps`. */
struct step *steps_find(struct steps *steps, int64_t end_us, int64_t span_us);

void step_add(struct step *step, size_t column, const struct tally *tally);

/* Adds the block's current series, decoded as `items`; `at` has each tick's step, or NULL where
 * that has not been looked up yet. */
void steps_add_series(struct steps *steps, const struct block *block, const int64_t *items,
                      struct step **at);

/* Puts `table` in order of time. */
void steps_sort(struct steps *steps);

/* One column's amount in each sorted step; NAN where missing. An amount that was deferred is
 * spread over the time that it covers. */
void steps_amounts(const struct steps *steps, size_t column, double *amounts);

void steps_release(struct steps *steps);
#define AUTO_STEPS __attribute__((cleanup(steps_release)))
