#include "daemon/sampling/latest.h"

#include "lib/util/alloc.h"

void latest_open(struct latest *latest, const struct ledger *ledger)
{
    *latest = (struct latest){.span_s = NAN,
                              .n_columns = COLUMN_EVENTS + ledger->layout.n_events,
                              .n_rows = ledger->cpu_limit + 1};
    latest->cells = xcalloc(latest->n_rows * latest->n_columns, sizeof(*latest->cells));
    for (size_t i = 0; i < latest->n_rows * latest->n_columns; i++)
        latest->cells[i].value = latest->cells[i].total = NAN;
}

void latest_close(struct latest *latest)
{
    free(latest->cells);
}

void latest_take(struct latest *latest, const struct sample *sample)
{
    struct latest_cell *end = latest->cells + latest->n_rows * latest->n_columns;
    latest->time_us = sample->time_us;
    latest->span_s = (double)sample->span_us / US_PER_S;
    for (struct latest_cell *cell = latest->cells; cell < end; cell++) {
        cell->value = NAN;
        cell->resting = false;
    }
    for (const struct track *track = sample->tracks; track < sample->tracks + sample->n_tracks;
         track++) {
        if (track->repeats)
            continue;
        struct latest_cell *cells = latest_cell(latest, track_cpu(track->cpu), 0);
        for (size_t i = 0; i < MIN(track->n_values, latest->n_columns); i++)
            if (sample_is_value(track->values[i]))
                cells[i].value = add_measured(cells[i].value, (double)track->values[i]);
            else
                cells[i].resting |= track->values[i] == SAMPLE_RESTING;
    }
    for (struct latest_cell *cell = latest->cells; cell < end; cell++) {
        cell->total = add_measured(cell->total, cell->value * (1 + cell->rests));
        cell->rests = isnan(cell->value) && cell->resting ? cell->rests + 1 : 0;
    }
}
