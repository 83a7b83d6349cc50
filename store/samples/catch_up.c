#include "store/samples/catch_up.h"

#include "lib/accounting/account_to_run.h"
#include "lib/samples/totals.h"
#include "lib/util/alloc.h"
#include "store/samples/scan.h"

static int add_block(struct scan *scan, int64_t key, const struct scan_filter *filter,
                     struct totals *totals, struct error *error)
{
    const struct block *block = &scan->block;
    const struct block_series *series = &block->series;
    AUTO_FREE int64_t *items = xcalloc(block->n_ticks, sizeof(*items));
    int result;
    while ((result = scan_next_series(scan, error)) > 0 && series->run <= key) {
        if (track_key(series->run) != key || series->cpu == TRACK_NODE)
            continue;
        if (track_is_member(series->cpu)) {
            spreader_start(&scan->spreader, block);
            continue;
        }
        if ((result = scan_decode(scan, items, error)) < 0)
            return result;
        struct tally tally = {0};
        for (size_t i = 0; i < block->n_ticks; i++)
            if (block->time_us[i] >= filter->from_us && block->time_us[i] <= filter->until_us)
                tally_add(&tally, items[i], block->span_us[i]);
        totals_add(totals, key, series->cpu, NULL,
                   names_find(&totals->columns, block->columns[series->column]), &tally);
    }
    return result;
}

static void add_track(struct run *run, const struct names *columns,
                      const struct series_entry *track)
{
    size_t place = 0;
    for (size_t column = 0; column < columns->count; column++) {
        struct tally tally = totals_get(track, column);
        int counter = run_find_counter(run, columns->items[column]);
        if (!tally.values)
            continue;
        struct run_cpu *row = run_find_cpu(run, &place, track->cpu);
        double total = (double)tally_total(&tally);
        if (column == COLUMN_CPU_NS)
            row->cpu_s = add_measured(row->cpu_s, total / 1e9);
        else if (column < COLUMN_EVENTS)
            row->energy_j[column - COLUMN_ENERGY] =
                add_measured(row->energy_j[column - COLUMN_ENERGY], total / 1e6);
        else if (counter >= 0)
            row->values[counter] = add_measured(row->values[counter], total);
    }
}

int samples_catch_up(sqlite3 *db, struct run *run, int64_t after_us, int64_t until_us,
                     struct error *error)
{
    static const char *const first[COLUMN_EVENTS] = FIRST_COLUMNS;
    AUTO_TOTALS struct totals totals = {0};
    for (size_t i = 0; i < COLUMN_EVENTS; i++)
        names_find(&totals.columns, first[i]);

    AUTO_SCAN struct scan scan = {0};
    struct scan_filter filter = SCAN_EVERYTHING;
    filter.job_id = run->id;
    filter.from_us = after_us + 1;
    filter.until_us = until_us;
    int result = scan_start(&scan, db, &filter, error);
    while (result >= 0 && (result = scan_next(&scan, error)) > 0)
        result = add_block(&scan, run->key, &filter, &totals, error);
    for (size_t i = 0; result >= 0 && i < totals.tracks.count; i++)
        add_track(run, &totals.columns, &totals.tracks.entries[i]);
    return result;
}
