/* A minute's rows are worked out from the headers of its blocks and from nothing in memory, so a
 * crash or a rollback cannot leave the two at odds. */
#include "lib/samples/totals.h"
#include "lib/util/alloc.h"
#include "lib/util/cpus.h"
#include "store/samples/samples.h"
#include "store/samples/scan.h"

enum { FIXED_COLUMNS = 6, EVENT_LIMIT = 1000, NO_COLUMN = EVENT_LIMIT + 1, MEMBER_BYTES = 20 };
enum { MINUTES, RUN_MINUTES };
static const char *const tables[] = {"minute_rows", "run_minutes"};

/* Tallies are kept by an event's position plus one; 0 is for COLUMN_ALIVE. */
struct rollup {
    sqlite3 *db;
    struct error *error;
    struct names events;
    int64_t minute;
    int64_t last_row[2], bytes;
    bool is_short;
    struct totals runs; /* sums over CPUs at TRACK_NODE; the `data` of CPU 0 is its struct cpus */
    struct cohort_rows *cohorts;
    size_t n_cohorts;
};

struct cohort_rows {
    int number;
    struct cpus cpus;
    struct cohort_sum *sums; /* by event */
    int64_t first_row, last_row;
};

static int load_events(struct rollup *rollup)
{
    AUTO_STATEMENT sqlite3_stmt *select =
        db_prepare(rollup->db, "SELECT event FROM minute_columns ORDER BY position");
    names_find(&rollup->events, COLUMN_ALIVE);
    int step = SQLITE_ERROR;
    while (select && (step = sqlite3_step(select)) == SQLITE_ROW)
        names_find(&rollup->events, (const char *)sqlite3_column_text(select, 0));
    return step == SQLITE_DONE ? 0 : db_failure(rollup->db, rollup->error);
}

/* Runs the SQL text that a query returns. */
static int run_generated(sqlite3 *db, const char *query, struct error *error)
{
    sqlite3_stmt *select = NULL;
    AUTO_FREE char *script = NULL;
    if (!sqlite3_prepare_v2(db, query, -1, &select, NULL) && sqlite3_step(select) == SQLITE_ROW)
        script = xstrdup((const char *)sqlite3_column_text(select, 0));
    int result = script ? 0 : db_failure(db, error);
    sqlite3_finalize(select);
    return script ? db_script(db, script, error) : result;
}

/* A column is named after its event, unless that name is taken: SQL ignores letter case. */
static int add_column(sqlite3 *db, const char *event, size_t position, struct error *error)
{
    char *script = sqlite3_mprintf(
        "WITH new (position, event) AS (VALUES (%d, %Q)) INSERT INTO minute_columns"
        " SELECT position, event, CASE WHEN event GLOB '*#*' OR event COLLATE NOCASE IN"
        "  (SELECT name FROM minute_columns UNION ALL VALUES ('id'), ('time'), ('span_ms'),"
        "   ('cpu'), ('cpus'), ('run'), ('job_id'), ('value'), ('rowid'), ('oid'), ('_rowid_'))"
        " THEN event || '#' || position ELSE event END FROM new",
        (int)position, event);
    int result = script ? db_script(db, script, error) : FAIL(error, ENOMEM, "out of memory");
    sqlite3_free(script);
    if (result < 0)
        return result;
    return run_generated(db,
                         "SELECT printf('ALTER TABLE minute_rows ADD \"%w\" INTEGER;"
                         " ALTER TABLE run_minutes ADD \"%w\" INTEGER', name, name)"
                         " FROM minute_columns ORDER BY position DESC LIMIT 1",
                         error);
}

static int remake_views(sqlite3 *db, struct error *error)
{
    return run_generated(
        db,
        "SELECT 'DROP VIEW IF EXISTS minute_samples; DROP VIEW IF EXISTS minutes;"
        " CREATE VIEW minutes AS SELECT id, time, span_ms, cpu, run, job_id'"
        " || group_concat(printf(', \"%w\"', name), '')"
        " || ' FROM minute_rows WHERE cpu IS NULL OR cpu < 4096 UNION ALL"
        " SELECT job.id, job.time, job.span_ms, CAST(place.cpu % 4096 AS INTEGER), job.run, "
        "job.job_id'"
        " || group_concat("
        "  printf(', CAST(round(job.\"%w\" * place.\"%w\") AS INTEGER)', name, name), '')"
        " || ' FROM minute_members AS member CROSS JOIN minute_rows AS job ON job.id = member.id"
        " CROSS JOIN minute_rows AS place ON place.id BETWEEN member.first_id AND member.last_id;"
        " CREATE VIEW minute_samples AS"
        " SELECT strftime(''%Y-%m-%dT%H:%M:%SZ'', m.time, ''unixepoch'') AS time, m.cpu, m.job_id,"
        " c.event, CASE c.position'"
        " || group_concat(printf(' WHEN %d THEN m.\"%w\"', position, name), '')"
        " || ' END AS value FROM minutes AS m, minute_columns AS c WHERE value IS NOT NULL'"
        " FROM minute_columns",
        error);
}

/* Where the tallies of an event are kept. It gets a column when it first has a value. */
static int find_event(struct rollup *rollup, const char *event)
{
    size_t known = rollup->events.count, index = 0;
    while (index < known && !streq(rollup->events.items[index], event))
        index++;
    if (index < known || known > EVENT_LIMIT)
        return (int)index;
    names_find(&rollup->events, event);
    int result = add_column(rollup->db, event, index - 1, rollup->error);
    return result < 0 ? result : (int)index;
}

/* Adds the scan's block to `totals`, numbered by their own columns. */
static void gather(struct scan *scan, struct totals *totals)
{
    const struct block *block = &scan->block;
    AUTO_FREE size_t *columns = xcalloc(block->n_columns, sizeof(*columns));
    for (size_t i = 0; i < block->n_columns; i++)
        columns[i] = names_find(&totals->columns, block->columns[i]);
    for (const struct block_series *series = &block->series; block_next(&scan->block);)
        totals_add(totals, series->run, series->cpu, series->job_id, columns[series->column],
                   &series->tally);
}

static sqlite3_stmt *prepare_insert(const struct rollup *rollup, int table)
{
    AUTO_BUF struct buf sql = {0};
    buf_printf(&sql, "INSERT INTO %s VALUES (?", tables[table]);
    for (size_t i = 1; i < FIXED_COLUMNS + rollup->events.count - 1; i++)
        buf_puts(&sql, ",?");
    buf_putc(&sql, ')');
    return db_prepare(rollup->db, sql.data);
}

/* `place` is the CPU, or for RUN_MINUTES how many. `values` is by event, and [0] is unused. With
 * `sums`, they are stored as shares. */
static int insert_row(struct rollup *rollup, sqlite3_stmt *insert, int table,
                      const struct series_entry *track, int64_t place, const int64_t *values,
                      const struct cohort_sum *sums)
{
    struct tally alive =
        totals_get(series_index_find(&rollup->runs.tracks, track->run, TRACK_NODE), 0);
    sqlite3_bind_int64(insert, 1, ++rollup->last_row[table]);
    sqlite3_bind_int64(insert, 2, rollup->minute);
    sqlite3_bind_int64(insert, 3, (tally_alive_us(&alive) + 500) / 1000);
    if (place >= 0)
        sqlite3_bind_int64(insert, 4, place);
    if (track->run) {
        sqlite3_bind_int64(insert, 5, track->run);
        sqlite3_bind_text(insert, 6, track->job_id, -1, SQLITE_STATIC);
    }
    /* What SQLite needs for the row, and for its entry in an index. */
    size_t bytes = (table == MINUTES ? 26 : 44) + rollup->events.count +
                   (track->job_id ? strlen(track->job_id) : 0);
    for (size_t i = 1; i < rollup->events.count; i++) {
        if (!sample_is_value(values[i]))
            continue;
        if (sums)
            sqlite3_bind_double(insert, FIXED_COLUMNS + (int)i,
                                cohort_share(&sums[i], (double)values[i]));
        else
            sqlite3_bind_int64(insert, FIXED_COLUMNS + (int)i, values[i]);
        size_t length =
            sums ? sizeof(double) : (size_t)(bit_length(zigzag((uint64_t)values[i])) + 7) / 8;
        bytes += length > 4 ? length + length % 2 : length;
    }
    rollup->bytes += (int64_t)(bytes + bytes / 64);
    int result = sqlite3_step(insert) == SQLITE_DONE ? 0 : db_failure(rollup->db, rollup->error);
    db_reset(insert);
    return result;
}

static struct cohort_rows *find_cohort(struct rollup *rollup, int cpu)
{
    for (size_t i = 0; i < rollup->n_cohorts; i++)
        if (rollup->cohorts[i].number == track_cohort(cpu))
            return &rollup->cohorts[i];
    struct cohort_rows *cohort = APPEND(rollup->cohorts, rollup->n_cohorts);
    cohort->number = track_cohort(cpu);
    cohort->sums = xcalloc(rollup->events.count, sizeof(*cohort->sums));
    return cohort;
}

static void add_up_cohorts(struct rollup *rollup, const struct totals *totals, const int *events)
{
    for (size_t k = 0; k < totals->tracks.count; k++) {
        const struct series_entry *track = &totals->tracks.entries[k];
        if (track_cohort(track->cpu) < 0 || track_is_member(track->cpu))
            continue;
        struct cohort_rows *cohort = find_cohort(rollup, track->cpu);
        cpus_add(&cohort->cpus, track_cpu(track->cpu));
        for (size_t i = 0; i < totals->columns.count; i++) {
            struct tally tally = totals_get(track, i);
            if (events[i] != NO_COLUMN)
                cohort_sum_add(&cohort->sums[events[i]], tally_total(&tally));
        }
    }
}

static struct cpus *cpus_of_run(struct rollup *rollup, int64_t key)
{
    struct series_entry *entry = series_index_find(&rollup->runs.tracks, key, 0);
    if (!entry->data)
        entry->data = xcalloc(1, sizeof(struct cpus));
    return entry->data;
}

/* Fills in `values` by event, and adds them to the run's sums. False if there are none. */
static bool scale_track(struct rollup *rollup, const struct totals *totals, const int *events,
                        const struct series_entry *track, int64_t *values)
{
    bool any = false;
    int64_t key = track_key(track->run);
    for (size_t i = 0; i < rollup->events.count; i++)
        values[i] = SAMPLE_MISSING;
    for (size_t i = 0; i < totals->columns.count; i++) {
        struct tally tally = totals_get(track, i);
        if (events[i] == NO_COLUMN || !tally.values)
            continue;
        tally.sum = values[events[i]] = tally_total(&tally);
        tally.resting_us = 0;
        totals_add(&rollup->runs, key, TRACK_NODE, track->job_id, (size_t)events[i], &tally);
        any |= events[i] > 0;
    }
    if (any && track_is_member(track->cpu))
        cpus_unite(cpus_of_run(rollup, key), &find_cohort(rollup, track->cpu)->cpus);
    else if (any)
        cpus_add(cpus_of_run(rollup, key), track->cpu);
    return any;
}

/* A cohort's rows are under run 0, so they are next to each other and before its members'. */
static int insert_track(struct rollup *rollup, sqlite3_stmt *insert,
                        const struct series_entry *track, const int64_t *values)
{
    struct cohort_rows *cohort =
        track_cohort(track->cpu) < 0 ? NULL : find_cohort(rollup, track->cpu);
    bool member = track_is_member(track->cpu);
    int result = insert_row(rollup, insert, MINUTES, track, track->cpu, values,
                            cohort && !member ? cohort->sums : NULL);
    int64_t row = rollup->last_row[MINUTES];
    if (result < 0 || !cohort)
        return result;
    if (!member) {
        cohort->first_row = cohort->first_row ? cohort->first_row : row;
        cohort->last_row = row;
        return 0;
    }
    rollup->bytes += MEMBER_BYTES;
    return db_integers(rollup->db, "INSERT INTO minute_members VALUES (?1, ?2, ?3)",
                       (int64_t[]){row, cohort->first_row, cohort->last_row}, 3, rollup->error);
}

static int write_tracks(struct rollup *rollup, struct totals *totals)
{
    AUTO_FREE int *events = xcalloc(totals->columns.count, sizeof(*events));
    for (size_t i = 0; i < totals->columns.count; i++) {
        bool used = false;
        for (size_t k = 0; k < totals->tracks.count && !used; k++)
            used = totals_get(&totals->tracks.entries[k], i).values;
        events[i] = used ? find_event(rollup, totals->columns.items[i]) : NO_COLUMN;
        if (events[i] < 0)
            return events[i];
        rollup->is_short |= used && events[i] == NO_COLUMN;
    }
    sqlite3_stmt *insert = prepare_insert(rollup, MINUTES);
    if (!insert)
        return db_failure(rollup->db, rollup->error);

    /* A run's TRACK_NODE comes first, and has the span for its other rows. */
    series_index_sort(&totals->tracks);
    add_up_cohorts(rollup, totals, events);
    AUTO_FREE int64_t *values = xcalloc(rollup->events.count, sizeof(*values));
    int result = 0;
    for (size_t i = 0; i < totals->tracks.count && result >= 0; i++) {
        const struct series_entry *track = &totals->tracks.entries[i];
        if (scale_track(rollup, totals, events, track, values) && !track_is_nested(track->run))
            result = insert_track(rollup, insert, track, values);
    }
    return result;
}

static int write_runs(struct rollup *rollup)
{
    sqlite3_stmt *insert = prepare_insert(rollup, RUN_MINUTES);
    if (!insert)
        return db_failure(rollup->db, rollup->error);
    AUTO_FREE int64_t *values = xcalloc(rollup->events.count, sizeof(*values));
    int result = 0;
    for (size_t i = 0; i < rollup->runs.tracks.count && result >= 0; i++) {
        struct series_entry run = rollup->runs.tracks.entries[i];
        if (!run.run || run.cpu != TRACK_NODE)
            continue;
        for (size_t k = 0; k < rollup->events.count; k++) {
            struct tally tally = totals_get(&run, k);
            values[k] = tally_total(&tally);
        }
        int64_t cpus = cpus_count(cpus_of_run(rollup, run.run));
        result = insert_row(rollup, insert, RUN_MINUTES, &run, cpus, values, NULL);
    }
    return result;
}

/* One shard at a time, to bound the memory. Damaged blocks are passed over. */
static int write_shards(struct rollup *rollup, int64_t closed_us)
{
    int64_t last_shard = block_id(closed_us + 1, 0);
    int result = db_integers(rollup->db,
                             "SELECT max(id % 128) FROM (SELECT id FROM blocks WHERE id >= ?1"
                             " UNION ALL SELECT id FROM staged WHERE id >= ?1)",
                             &last_shard, 1, rollup->error);
    AUTO_SCAN struct scan scan = {0};
    struct scan_filter filter = SCAN_EVERYTHING;
    filter.after_clock_us = closed_us;
    for (int shard = 0; shard <= last_shard && result >= 0; shard++) {
        AUTO_TOTALS struct totals totals = {0};
        filter.first_shard = filter.last_shard = shard;
        result = scan_start(&scan, rollup->db, &filter, rollup->error);
        while (result >= 0 && (result = scan_next(&scan, rollup->error)) != 0) {
            if (result > 0) {
                rollup->minute = tick_minute(scan.block.time_us[0], scan.block.span_us[0]);
                gather(&scan, &totals);
            } else if (result == -EBADMSG) {
                rollup->is_short = true;
                result = 0;
            }
        }
        if (result >= 0)
            result = write_tracks(rollup, &totals);
    }
    return result;
}

static int roll_up(struct rollup *rollup, const struct samples *samples, bool close)
{
    sqlite3 *db = rollup->db;
    struct error *error = rollup->error;
    int64_t mark[4] = {0};
    int result = db_integers(db, "SELECT * FROM minute_marks ORDER BY clock_us DESC LIMIT 1", mark,
                             4, error);
    rollup->last_row[MINUTES] = mark[1];
    rollup->last_row[RUN_MINUTES] = mark[2];
    rollup->bytes = mark[3];
    if (result >= 0)
        result = db_integers(db, "DELETE FROM minute_rows WHERE id > ?2", mark, 4, error);
    if (result >= 0)
        result = db_integers(db, "DELETE FROM minute_members WHERE id > ?2", mark, 4, error);
    if (result >= 0)
        result = db_integers(db, "DELETE FROM run_minutes WHERE id > ?3", mark, 4, error);
    if (result >= 0)
        result = load_events(rollup);
    size_t known = rollup->events.count;
    if (result >= 0)
        result = write_shards(rollup, samples->closed_us);
    if (result >= 0)
        result = write_runs(rollup);
    /* The view that the migration makes knows nothing of cohorts. */
    if (result >= 0)
        result = rollup->n_cohorts ? db_integers(db,
                                                 "SELECT 1 FROM sqlite_master WHERE name = "
                                                 "'minutes' AND sql NOT LIKE '%minute_members%'",
                                                 NULL, 0, error)
                                   : 0;
    if (result > 0 || (result == 0 && rollup->events.count > known))
        result = remake_views(db, error);
    if (result < 0 || !close)
        return result;
    return db_integers(db, "INSERT INTO minute_marks VALUES (?1, ?2, ?3, ?4)",
                       (int64_t[]){samples->clock_us, rollup->last_row[MINUTES],
                                   rollup->last_row[RUN_MINUTES], rollup->bytes},
                       4, error);
}

int minutes_write(struct samples *samples, sqlite3 *db, bool close, struct error *error)
{
    if (samples->clock_us == samples->closed_us)
        return 0;
    struct rollup rollup = {db, error};
    int result = roll_up(&rollup, samples, close);
    names_release(&rollup.events);
    totals_release(&rollup.runs);
    for (size_t i = 0; i < rollup.n_cohorts; i++)
        free(rollup.cohorts[i].sums);
    free(rollup.cohorts);
    samples->open_minute = rollup.minute;
    if (!samples->oldest_minute_us)
        samples->oldest_minute_us = rollup.minute * US_PER_S;
    samples->short_minutes += close && rollup.is_short;
    if (close)
        samples->closed_us = samples->clock_us;
    return result;
}
