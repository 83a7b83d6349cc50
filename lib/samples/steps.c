#include "lib/samples/steps.h"

#include "lib/util/alloc.h"

struct interval {
    int64_t from_us, end_us;
};

/* The part of an interval inside the run. An interval just after its end, which can hold deferred
 * energy, is moved to the run's last microsecond. */
static struct interval within_run(const struct steps *steps, int64_t end_us, int64_t span_us)
{
    int64_t from_us = end_us - span_us;
    if (from_us < steps->start_us && steps->start_us < end_us)
        from_us = steps->start_us;
    if (steps->end_us && steps->end_us < end_us && from_us < steps->end_us + AFTERMATH_US) {
        end_us = steps->end_us;
        from_us = MIN(from_us, end_us - 1);
    }
    return (struct interval){from_us, end_us};
}

struct step *steps_find(struct steps *steps, int64_t end_us, int64_t span_us)
{
    struct interval part = within_run(steps, end_us, span_us);
    int64_t since_us = part.from_us + (part.end_us - part.from_us) / 2 - steps->origin_us;
    int64_t index = since_us / steps->step_us - (since_us % steps->step_us < 0);
    struct series_entry *entry = series_index_find(&steps->table, index, 0);
    if (!entry->data)
        entry->data = xcalloc(1, sizeof(struct step));
    struct step *step = entry->data;
    step->end_us = MAX(step->end_us, part.end_us);
    return step;
}

static struct step_cell *cell_of(struct step *step, size_t column)
{
    if (column >= step->n_cells)
        step->cells = xrealloc(step->cells, column + 1, sizeof(*step->cells));
    while (step->n_cells <= column)
        step->cells[step->n_cells++] = (struct step_cell){0};
    return &step->cells[column];
}

void step_add(struct step *step, size_t column, const struct tally *tally)
{
    /* A multiplexed track is scaled by its own rate if it was counted at all, and otherwise by the
     * rate of the step's other tracks. */
    struct tally scaled = *tally;
    if (tally->values && tally->resting_us)
        scaled = (struct tally){tally_total(tally), tally->values,
                                tally->counted_us + tally->resting_us};
    tally_merge(&cell_of(step, column)->tally, &scaled);
}

static void add_stretch(struct step *step, size_t column, const struct step_cell *stretch)
{
    struct step_cell *cell = cell_of(step, column);
    cell->value_us = MAX(cell->value_us, stretch->value_us);
    cell->deferred_us = MAX(cell->deferred_us, stretch->deferred_us);
    step_add(step, column, &stretch->tally);
}

void steps_add_series(struct steps *steps, const struct block *block, const int64_t *items,
                      struct step **at)
{
    const char *name = block->columns[block->series.column];
    bool alive = streq(name, COLUMN_ALIVE);
    size_t column = alive ? 0 : names_find(&steps->columns, name);
    struct step *step = NULL;
    struct step_cell stretch = {0};
    for (size_t i = 0; i < block->n_ticks; i++) {
        if (items[i] == SAMPLE_MISSING)
            continue;
        if (!at[i])
            at[i] = steps_find(steps, block->time_us[i], block->span_us[i]);
        if (alive) {
            at[i]->span_us += block->span_us[i] - MIN(MAX(items[i], 0), block->span_us[i]);
            continue;
        }
        if (at[i] != step) {
            if (step)
                add_stretch(step, column, &stretch);
            step = at[i];
            step->on_cpu |= block->series.cpu != TRACK_NODE;
            stretch = (struct step_cell){0};
        }
        struct interval part = within_run(steps, block->time_us[i], block->span_us[i]);
        tally_add(&stretch.tally, items[i], part.end_us - part.from_us);
        if (sample_is_value(items[i]))
            stretch.value_us = block->time_us[i];
        else if (items[i] == SAMPLE_DEFERRED)
            stretch.deferred_us = block->time_us[i];
    }
    if (step)
        add_stretch(step, column, &stretch);
}

void steps_sort(struct steps *steps)
{
    series_index_sort(&steps->table);
}

static const struct step *step_at(const struct steps *steps, size_t index)
{
    return steps->table.entries[index].data;
}

static struct step_cell cell_at(const struct steps *steps, size_t index, size_t column)
{
    const struct step *step = step_at(steps, index);
    return column < step->n_cells ? step->cells[column] : (struct step_cell){0};
}

/* The time at a step's end that a later value covers. */
static int64_t owed_us(const struct steps *steps, size_t index, size_t column)
{
    struct step_cell cell = cell_at(steps, index, column);
    if (cell.deferred_us <= cell.value_us)
        return 0;
    int64_t span_us = step_at(steps, index)->span_us;
    return cell.value_us ? MIN(cell.deferred_us - cell.value_us, span_us) : span_us;
}

void steps_amounts(const struct steps *steps, size_t column, double *amounts)
{
    size_t first_owed = 0;
    int64_t total_owed_us = 0;
    for (size_t i = 0; i < steps->table.count; i++) {
        struct step_cell cell = cell_at(steps, i, column);
        int64_t total = tally_total(&cell.tally), own_owed_us = owed_us(steps, i, column);
        amounts[i] = sample_is_value(total) ? (double)total : NAN;
        if (cell.tally.values && total_owed_us) {
            int64_t covered_us = total_owed_us + step_at(steps, i)->span_us - own_owed_us;
            for (size_t k = first_owed; k < i; k++) {
                double share =
                    (double)total * (double)owed_us(steps, k, column) / (double)covered_us;
                amounts[k] = add_measured(amounts[k], share);
                amounts[i] -= share;
            }
        }
        if (cell.tally.values || !own_owed_us)
            total_owed_us = 0;
        if (!total_owed_us)
            first_owed = i;
        total_owed_us += own_owed_us;
    }
}

void steps_release(struct steps *steps)
{
    for (size_t i = 0; i < steps->table.count; i++) {
        struct step *step = steps->table.entries[i].data;
        free(step->cells);
        free(step);
    }
    series_index_release(&steps->table);
    names_release(&steps->columns);
}
