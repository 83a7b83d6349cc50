#include "store/samples/series.h"

#include "lib/samples/steps.h"
#include "lib/util/alloc.h"
#include "store/samples/scan.h"

#define MINUTE_US (60 * US_PER_S)
#define USUAL_POINTS 600

/* Past this many values to decode, minutes answer instead: by default, and for a step asked for. */
#define USUAL_VALUES 5e6
#define MOST_VALUES 5e7

/* How much of a run is still stored, as minutes and at full resolution. */
struct extent {
    int64_t closed_us, last_row; /* the end of the last complete minute */
    int64_t minutes_us, minutes; /* how much of the run the complete minutes have */
    int64_t full_us;             /* how much of that time the blocks have */
    int64_t open_us;             /* and of the open minute */
    int64_t ticks, ticks_us, cpus, columns;
};

static int find_extent(sqlite3 *db, const struct run *run, struct extent *extent,
                       struct error *error)
{
    int64_t row[5] = {run->key};
    int result = db_integers(
        db,
        "SELECT clock_us, run_minute_row, total(span_ms) * 1000, count(id), round(avg(cpus))"
        " FROM (SELECT * FROM minute_marks ORDER BY clock_us DESC LIMIT 1)"
        " LEFT JOIN run_minutes ON run = ?1 AND id <= run_minute_row",
        row, 5, error);
    *extent = (struct extent){row[0], row[1], row[2], row[3], .cpus = MAX(row[4], 1)};

    AUTO_SCAN struct scan scan = {0};
    struct scan_filter filter = SCAN_EVERYTHING;
    filter.job_id = run->id;
    filter.last_shard = 0;
    if (result >= 0)
        result = scan_start(&scan, db, &filter, error);
    while (result >= 0 && (result = scan_next(&scan, error)) > 0) {
        const struct block_series *series = &scan.block.series;
        while ((result = scan_next_series(&scan, error)) > 0 && series->run <= run->key) {
            if (series->run != run->key || series->column + 1 != scan.block.n_columns)
                continue;
            bool closed = block_clock(scan.id) <= extent->closed_us;
            *(closed ? &extent->full_us : &extent->open_us) += tally_alive_us(&series->tally);
            extent->ticks += series->tally.values;
            extent->ticks_us += series->tally.counted_us;
            extent->columns = (int64_t)scan.block.n_columns;
            break;
        }
    }
    return result;
}

static int64_t round_step(int64_t least_us)
{
    static const int steps_ms[] = {10,    20,     50,     100,    200,    500,
                                   1000,  2000,   5000,   10000,  15000,  30000,
                                   60000, 120000, 300000, 600000, 900000, 1800000};
    for (size_t i = 0; i < ARRAY_LEN(steps_ms); i++)
        if (steps_ms[i] * INT64_C(1000) >= least_us)
            return steps_ms[i] * INT64_C(1000);
    return roundup(least_us, 60 * MINUTE_US);
}

/* Settles the step, and returns whether minutes are to answer. */
static bool choose_source(const struct extent *extent, int64_t length_us, int64_t *step_us)
{
    double budget = *step_us ? MOST_VALUES : USUAL_VALUES;
    if (!*step_us) {
        int64_t interval_us = extent->ticks_us / MAX(extent->ticks, 1);
        *step_us = round_step(MAX(length_us / (USUAL_POINTS + 10), interval_us * 9 / 10));
    }
    int64_t rounding_us = 1000 * (extent->minutes + 1);
    bool minutes = *step_us % MINUTE_US == 0 ||
                   (double)extent->ticks * (double)(extent->cpus * extent->columns) > budget;
    if (llabs(extent->minutes_us - extent->full_us) > rounding_us)
        minutes = extent->minutes_us > extent->full_us;
    /* A run of a millisecond lies within the rounding. */
    minutes |= extent->minutes && !extent->full_us;
    if (minutes)
        *step_us = roundup(*step_us, MINUTE_US);
    return minutes;
}

static int add_blocks(sqlite3 *db, const struct run *run, int64_t after_us, struct steps *steps,
                      struct error *error)
{
    AUTO_SCAN struct scan scan = {0};
    struct scan_filter filter = SCAN_EVERYTHING;
    filter.job_id = run->id;
    filter.after_clock_us = after_us;
    AUTO_FREE int64_t *items = xcalloc(BLOCK_TICK_LIMIT, sizeof(*items));
    AUTO_FREE struct step **at = xcalloc(BLOCK_TICK_LIMIT, sizeof(*at));
    int result = scan_start(&scan, db, &filter, error);
    while (result >= 0 && (result = scan_next(&scan, error)) > 0) {
        memset(at, 0, scan.block.n_ticks * sizeof(*at));
        while ((result = scan_next_series(&scan, error)) > 0 && scan.block.series.run <= run->key) {
            if (track_key(scan.block.series.run) != run->key)
                continue;
            if ((result = scan_decode(&scan, items, error)) < 0)
                return result;
            steps_add_series(steps, &scan.block, items, at);
        }
    }
    return result;
}

static int add_minutes(sqlite3 *db, const struct run *run, int64_t last_row, struct steps *steps,
                       struct error *error)
{
    enum { TIME = 1, SPAN_MS, CPUS, FIRST_EVENT = 6 };
    AUTO_STATEMENT sqlite3_stmt *names =
        db_prepare(db, "SELECT event FROM minute_columns ORDER BY position");
    AUTO_FREE size_t *columns = NULL; /* plus one; 0 until the run has a value there */
    __attribute__((cleanup(names_release))) struct names events = {0};
    int step = SQLITE_ERROR;
    while (names && (step = sqlite3_step(names)) == SQLITE_ROW)
        names_find(&events, (const char *)sqlite3_column_text(names, 0));
    if (step != SQLITE_DONE)
        return db_failure(db, error);
    columns = xcalloc(events.count, sizeof(*columns));

    AUTO_STATEMENT sqlite3_stmt *select =
        db_prepare(db, "SELECT * FROM run_minutes WHERE run = ?1 AND id <= ?2");
    if (!select)
        return db_failure(db, error);
    sqlite3_bind_int64(select, 1, run->key);
    sqlite3_bind_int64(select, 2, last_row);
    while ((step = sqlite3_step(select)) == SQLITE_ROW) {
        int64_t end_us = sqlite3_column_int64(select, TIME) * US_PER_S + MINUTE_US;
        struct step *minute = steps_find(steps, end_us, MINUTE_US);
        minute->span_us += sqlite3_column_int64(select, SPAN_MS) * 1000;
        minute->on_cpu |= sqlite3_column_int64(select, CPUS) > 0;
        for (size_t i = 0; i < events.count; i++) {
            sqlite3_value *value = sqlite3_column_value(select, FIRST_EVENT + (int)i);
            if (sqlite3_value_type(value) == SQLITE_NULL)
                continue;
            if (!columns[i])
                columns[i] = names_find(&steps->columns, events.items[i]) + 1;
            step_add(minute, columns[i] - 1, &(struct tally){sqlite3_value_int64(value), 1});
        }
    }
    return step == SQLITE_DONE ? 0 : db_failure(db, error);
}

/* If a run was charged on no CPU during a whole step, its per-CPU counts there are 0, not
 * missing. */
static void fill_idle(const struct steps *steps, size_t column, double *amounts)
{
    bool on_cpus = false;
    for (size_t i = 0; i < steps->table.count; i++)
        on_cpus |= ((struct step *)steps->table.entries[i].data)->on_cpu && !isnan(amounts[i]);
    if (!on_cpus || (column != COLUMN_CPU_NS && column < COLUMN_EVENTS))
        return;
    for (size_t i = 0; i < steps->table.count; i++)
        if (!((struct step *)steps->table.entries[i].data)->on_cpu && isnan(amounts[i]))
            amounts[i] = 0;
}

static void take_points(struct steps *steps, struct series *series)
{
    steps_sort(steps);
    size_t count = steps->table.count, n_columns = steps->columns.count;
    struct series_point *points = xcalloc(count, sizeof(*points));
    for (size_t i = 0; i < count; i++) {
        const struct step *step = steps->table.entries[i].data;
        points[i] = (struct series_point){step->end_us, (double)step->span_us / US_PER_S,
                                          xcalloc(n_columns, sizeof(double))};
    }
    AUTO_FREE double *amounts = xcalloc(count, sizeof(*amounts));
    for (size_t column = 0; column < n_columns; column++) {
        steps_amounts(steps, column, amounts);
        fill_idle(steps, column, amounts);
        for (size_t i = 0; i < count; i++)
            points[i].values[column] = amounts[i];
    }
    *series = (struct series){steps->step_us, steps->columns.items, n_columns, points, count};
    steps->columns = (struct names){0};
}

static int load(sqlite3 *db, const struct run *run, int64_t step_us, struct series *series,
                struct error *error)
{
    struct extent extent;
    int result = find_extent(db, run, &extent, error);
    if (result < 0)
        return result;
    int64_t length_us = MAX(extent.minutes_us, extent.full_us) + extent.open_us;
    bool minutes = choose_source(&extent, length_us, &step_us);
    int64_t points = minutes ? length_us / step_us : MIN(length_us / step_us, extent.ticks);
    if (points > SERIES_POINT_LIMIT)
        return FAIL(error, E2BIG,
                    "that step gives %lld points, and the limit is %d; use %.0fs or more",
                    (long long)points, SERIES_POINT_LIMIT,
                    ceil((double)length_us / US_PER_S / SERIES_POINT_LIMIT));

    AUTO_STEPS struct steps steps = {run->start_us, run->end_us, run->start_us, step_us};
    if (step_us % MINUTE_US == 0)
        steps.origin_us -= run->start_us % MINUTE_US;
    static const char *const first[COLUMN_EVENTS] = FIRST_COLUMNS;
    for (size_t i = 0; i < COLUMN_EVENTS + run->n_counters; i++)
        names_find(&steps.columns,
                   i < COLUMN_EVENTS ? first[i] : run->counters[i - COLUMN_EVENTS].name);
    if (minutes)
        result = add_minutes(db, run, extent.last_row, &steps, error);
    if (result >= 0)
        result = add_blocks(db, run, minutes ? extent.closed_us : 0, &steps, error);
    if (result >= 0)
        take_points(&steps, series);
    return MIN(result, 0);
}

int series_load(sqlite3 *db, const struct run *run, int64_t step_us, struct series *series,
                struct error *error)
{
    /* One view of the database, while the writer moves samples from one form to another. */
    int result = db_integers(db, "SAVEPOINT series", NULL, 0, error);
    if (result < 0)
        return result;
    result = load(db, run, MAX(step_us, 0), series, error);
    db_integers(db, "RELEASE series", NULL, 0, NULL);
    return result;
}

void series_release(struct series *series)
{
    names_release(&(struct names){series->columns, series->n_columns});
    for (size_t i = 0; i < series->n_points; i++)
        free(series->points[i].values);
    free(series->points);
    *series = (struct series){0};
}
