/* Each CPU's figures in the last whole interval, and since the start, whoever was charged. */
#pragma once

#include "lib/accounting/ledger.h"

struct latest {
    int64_t time_us; /* 0 before the first tick */
    double span_s;
    size_t n_columns, n_rows;
    struct latest_cell {
        double value, total; /* NAN where missing */
        int rests;           /* ticks that it has waited for the PMU */
        bool resting;
    } * cells;
};

void latest_open(struct latest *latest, const struct ledger *ledger);
void latest_close(struct latest *latest);
void latest_take(struct latest *latest, const struct sample *sample);

/* `cpu` may be TRACK_NODE. Meters' columns are not kept. */
static inline struct latest_cell *latest_cell(const struct latest *latest, int cpu, size_t column)
{
    return &latest->cells[(size_t)(cpu + 1) * latest->n_columns + column];
}
