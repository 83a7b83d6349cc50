#include "store/samples/tables.h"

#include "lib/samples/totals.h"
#include "lib/util/alloc.h"
#include "lib/util/timefmt.h"
#include "store/samples/where.h"

#define SCHEMA(time)                                                                               \
    "CREATE TABLE x (time TEXT " time " COLLATE rfc3339, cpu INTEGER, job_id TEXT, event TEXT,"    \
    " value INTEGER, run INTEGER HIDDEN, time_us INTEGER HIDDEN, span_s REAL HIDDEN)"

struct table {
    sqlite3_vtab base;
    sqlite3 *db;
};

/* The row in hand. */
struct row {
    int cpu;
    int64_t run, value, span_us;
    const char *job_id, *event;
};

struct rows {
    sqlite3_vtab_cursor base;
    struct where where;
    struct scan scan;
    bool in_block, done;
    int64_t number;
    struct row row;
    int64_t items[BLOCK_TICK_LIMIT];
    size_t next; /* the tick, or the cell of `totals`, after the row in hand */

    struct time_text *times; /* of the block's ticks, as far as they have been asked for */
    struct totals totals;
    struct totals lives; /* of runs, at TRACK_NODE */
};

/* The columns of `lives`: a tally of COLUMN_ALIVE, and one that has a value for a cohort's member.
 */
enum { LIFE_ALIVE, LIFE_MEMBER };

static int fail(sqlite3_vtab_cursor *cursor, int code, const struct error *error)
{
    sqlite3_free(cursor->pVtab->zErrMsg);
    cursor->pVtab->zErrMsg = sqlite3_mprintf("%s", error->text);
    return code == -ETIMEDOUT ? SQLITE_INTERRUPT : SQLITE_ERROR;
}

static int connect_table(sqlite3 *db, void *schema, UNUSED int argc, UNUSED const char *const *argv,
                         sqlite3_vtab **out, UNUSED char **message)
{
    int result = sqlite3_declare_vtab(db, schema);
    if (result != SQLITE_OK)
        return result;
    sqlite3_vtab_config(db, SQLITE_VTAB_INNOCUOUS);
    struct table *table = xcalloc(1, sizeof(*table));
    table->db = db;
    *out = &table->base;
    return SQLITE_OK;
}

static int disconnect_table(sqlite3_vtab *table)
{
    free(table);
    return SQLITE_OK;
}

static int open_rows(UNUSED sqlite3_vtab *table, sqlite3_vtab_cursor **cursor)
{
    *cursor = xcalloc(1, sizeof(struct rows));
    return SQLITE_OK;
}

static int close_rows(sqlite3_vtab_cursor *cursor)
{
    struct rows *rows = (struct rows *)cursor;
    scan_release(&rows->scan);
    where_release(&rows->where);
    totals_release(&rows->totals);
    totals_release(&rows->lives);
    free(rows->times);
    free(rows);
    return SQLITE_OK;
}

static int start(struct rows *rows, const char *plan, int count, sqlite3_value **values,
                 struct error *error)
{
    rows->in_block = rows->done = false;
    int result = where_read(&rows->where, plan, count, values, error);
    if (result < 0)
        return result;
    struct scan_filter filter = where_blocks(&rows->where);
    return scan_start(&rows->scan, ((struct table *)rows->base.pVtab)->db, &filter, error);
}

static bool is_life(const struct block *block)
{
    return block->series.column + 1 == block->n_columns;
}

/* Moves the scan to the next series that is wanted; 0 if there is none. */
static int next_series(struct rows *rows, bool with_lives, struct error *error)
{
    for (;;) {
        int result = rows->in_block ? scan_next_series(&rows->scan, error) : 0;
        const struct block *block = &rows->scan.block;
        bool wanted =
            result > 0 && (is_life(block) ? with_lives && where_wants_run(&rows->where, block)
                                          : where_wants_series(&rows->where, block));
        if (wanted && track_is_member(block->series.cpu))
            spreader_start(&rows->scan.spreader, block);
        else if (result < 0 || wanted)
            return result;
        if (result > 0)
            continue;
        free(TAKE(rows->times));
        if ((result = scan_next(&rows->scan, error)) <= 0)
            return result;
        rows->in_block = true;
    }
}

static bool in_range(const struct where *where, int64_t time_us)
{
    return time_us >= where->from_us && time_us <= where->until_us;
}

static int next_sample(sqlite3_vtab_cursor *cursor)
{
    struct rows *rows = (struct rows *)cursor;
    const struct block *block = &rows->scan.block;
    rows->number++;
    for (;;) {
        while (rows->in_block && rows->next < block->n_ticks) {
            size_t tick = rows->next++;
            rows->row.value = rows->items[tick];
            rows->row.span_us = block->span_us[tick];
            if (sample_is_value(rows->row.value) && in_range(&rows->where, block->time_us[tick]))
                return SQLITE_OK;
        }
        struct error error;
        int result = next_series(rows, false, &error);
        rows->done = result <= 0;
        if (result > 0)
            result = scan_decode(&rows->scan, rows->items, &error);
        if (result < 0 || rows->done)
            return result < 0 ? fail(cursor, result, &error) : SQLITE_OK;
        rows->next = 0;
        rows->row =
            (struct row){block->series.cpu, block->series.run, .job_id = block->series.job_id,
                         .event = block->columns[block->series.column]};
    }
}

static int filter_samples(sqlite3_vtab_cursor *cursor, UNUSED int number, const char *plan,
                          int count, sqlite3_value **values)
{
    struct error error;
    int result = start((struct rows *)cursor, plan, count, values, &error);
    return result < 0 ? fail(cursor, result, &error) : next_sample(cursor);
}

/* Only a block that the range cuts through is decoded, and the members of cohorts. */
static int gather_totals(struct rows *rows, struct error *error)
{
    const struct block *block = &rows->scan.block;
    const struct block_series *series = &block->series;
    int64_t checked = 0;
    bool whole = true;
    int result;
    while ((result = next_series(rows, true, error)) > 0) {
        if (checked != rows->scan.id) {
            checked = rows->scan.id;
            whole = true;
            for (size_t i = 0; i < block->n_ticks; i++)
                whole &= in_range(&rows->where, block->time_us[i]);
        }
        bool known = whole && !rows->scan.spreader.active;
        struct tally tally = known ? series->tally : (struct tally){0};
        if (!known && (result = scan_decode(&rows->scan, rows->items, error)) < 0)
            return result;
        for (size_t i = 0; !known && i < block->n_ticks; i++)
            if (in_range(&rows->where, block->time_us[i]))
                tally_add(&tally, rows->items[i], block->span_us[i]);
        if (is_life(block)) {
            totals_add(&rows->lives, series->run, TRACK_NODE, NULL, LIFE_ALIVE, &tally);
            continue;
        }
        if (rows->scan.spreader.active && series->run)
            totals_add(&rows->lives, series->run, TRACK_NODE, NULL, LIFE_MEMBER,
                       &(struct tally){.values = 1});
        /* Only the header knows how much of its first and last tick the run had. */
        if (whole && tally.values == series->tally.values)
            tally = (struct tally){tally.sum, tally.values, series->tally.counted_us,
                                   series->tally.resting_us};
        totals_add(&rows->totals, series->run, series->cpu, series->job_id,
                   names_find(&rows->totals.columns, block->columns[series->column]), &tally);
    }
    return result;
}

/* A cohort's member can have two series on a CPU at once, whose times must not be added. */
static int64_t covered_us(struct rows *rows, int64_t run, const struct tally *tally)
{
    const struct series_entry *life = series_index_find(&rows->lives.tracks, run, TRACK_NODE);
    struct tally alive = totals_get(life, LIFE_ALIVE);
    int64_t span_us = add_wrapping(tally->counted_us, tally->resting_us);
    return totals_get(life, LIFE_MEMBER).values ? MIN(span_us, tally_alive_us(&alive)) : span_us;
}

static int next_total(sqlite3_vtab_cursor *cursor)
{
    struct rows *rows = (struct rows *)cursor;
    const struct totals *totals = &rows->totals;
    rows->number++;
    while (rows->next < totals->tracks.count * totals->columns.count) {
        const struct series_entry *track =
            &totals->tracks.entries[rows->next / totals->columns.count];
        size_t column = rows->next++ % totals->columns.count;
        struct tally tally = totals_get(track, column);
        rows->row = (struct row){track->cpu,          track->run,
                                 tally_total(&tally), covered_us(rows, track->run, &tally),
                                 track->job_id,       totals->columns.items[column]};
        if (tally.values)
            return SQLITE_OK;
    }
    rows->done = true;
    return SQLITE_OK;
}

static int filter_totals(sqlite3_vtab_cursor *cursor, UNUSED int number, const char *plan,
                         int count, sqlite3_value **values)
{
    struct rows *rows = (struct rows *)cursor;
    totals_release(&rows->totals);
    totals_release(&rows->lives);
    rows->next = 0;
    struct error error;
    int result = start(rows, plan, count, values, &error);
    if (result >= 0)
        result = gather_totals(rows, &error);
    return result < 0 ? fail(cursor, result, &error) : next_total(cursor);
}

static int at_end(sqlite3_vtab_cursor *cursor)
{
    return ((struct rows *)cursor)->done;
}

static int row_number(sqlite3_vtab_cursor *cursor, sqlite3_int64 *number)
{
    *number = ((struct rows *)cursor)->number;
    return SQLITE_OK;
}

static int total_column(sqlite3_vtab_cursor *cursor, sqlite3_context *out, int column)
{
    const struct row *row = &((struct rows *)cursor)->row;
    if (column == AT_TIME || column == AT_TIME_US)
        sqlite3_result_error(out,
                             "a total has no time of its own; limit time with <, > or BETWEEN, "
                             "joined by AND, or use the samples table",
                             -1);
    else if (column == AT_JOB_ID || column == AT_EVENT)
        sqlite3_result_text(out, column == AT_EVENT ? row->event : row->job_id, -1,
                            SQLITE_TRANSIENT);
    else if (column == AT_VALUE)
        sqlite3_result_int64(out, row->value);
    else if (column == AT_SPAN_S)
        sqlite3_result_double(out, (double)row->span_us / US_PER_S);
    else if (column == AT_CPU ? row->cpu != TRACK_NODE : row->run != 0)
        sqlite3_result_int64(out, column == AT_CPU ? row->cpu : row->run);
    return SQLITE_OK;
}

static int sample_column(sqlite3_vtab_cursor *cursor, sqlite3_context *out, int column)
{
    if (column != AT_TIME && column != AT_TIME_US)
        return total_column(cursor, out, column);
    struct rows *rows = (struct rows *)cursor;
    size_t tick = rows->next - 1;
    if (column == AT_TIME_US) {
        sqlite3_result_int64(out, rows->scan.block.time_us[tick]);
        return SQLITE_OK;
    }
    if (!rows->times)
        rows->times = xcalloc(rows->scan.block.n_ticks, sizeof(*rows->times));
    if (!*rows->times[tick].text)
        rows->times[tick] = time_format(rows->scan.block.time_us[tick]);
    sqlite3_result_text(out, rows->times[tick].text, -1, SQLITE_TRANSIENT);
    return SQLITE_OK;
}

#define MODULE(filter, next, column)                                                               \
    {                                                                                              \
        .xConnect = connect_table, .xDisconnect = disconnect_table, .xBestIndex = where_plan,      \
        .xOpen = open_rows, .xClose = close_rows, .xEof = at_end, .xRowid = row_number,            \
        .xFilter = (filter), .xNext = (next), .xColumn = (column),                                 \
    }

int tables_register(sqlite3 *db)
{
    static const sqlite3_module samples = MODULE(filter_samples, next_sample, sample_column);
    static const sqlite3_module totals = MODULE(filter_totals, next_total, total_column);
    int result = sqlite3_create_collation(db, "rfc3339", SQLITE_UTF8, NULL, where_compare_times);
    if (result == SQLITE_OK)
        result = sqlite3_create_module(db, "samples", &samples, SCHEMA(""));
    if (result == SQLITE_OK)
        result = sqlite3_create_module(db, "sample_totals", &totals, SCHEMA("HIDDEN"));
    return result;
}
