/* Age is reckoned by the sample clock, so a step of the wall clock deletes nothing. */
#include "store/samples/samples.h"
#include "store/samples/scan.h"

#define ROWS_PER_STEP 2000

/* Runs statements, up to a NULL, that share their parameters; returns 1. */
static int run_all(sqlite3 *db, const char *const *sql, int64_t *values, int count,
                   struct error *error)
{
    for (; *sql; sql++) {
        int result = db_integers(db, *sql, values, count, error);
        if (result < 0)
            return result;
    }
    return 1;
}

/* Deletes the oldest blocks that end by `until_us`: about a megabyte, or about `bytes` if less. */
static int drop_blocks(sqlite3 *db, int64_t until_us, int64_t bytes, struct error *error)
{
    int64_t end = 0;
    {
        AUTO_STATEMENT sqlite3_stmt *select =
            db_prepare(db, "SELECT id, bytes FROM blocks WHERE id < ?1 UNION ALL"
                           " SELECT id, bytes FROM staged WHERE id < ?1 ORDER BY id");
        if (!select)
            return db_failure(db, error);
        sqlite3_bind_int64(select, 1, block_id(MAX(until_us, 0) + 1, 0));
        int step = SQLITE_DONE;
        for (bytes = MIN(bytes, 1 << 20); bytes > 0 && (step = sqlite3_step(select)) == SQLITE_ROW;
             bytes -= sqlite3_column_int64(select, 1))
            end = block_id(block_clock(sqlite3_column_int64(select, 0)) + 1, 0);
        if (step != SQLITE_ROW && step != SQLITE_DONE)
            return db_failure(db, error);
    }
    static const char *const deletes[] = {
        "DELETE FROM blocks WHERE id < ?1",
        "DELETE FROM staged WHERE id < ?1",
        "DELETE FROM block_jobs WHERE block < ?1",
        NULL,
    };
    return end ? run_all(db, deletes, &end, 1, error) : 0;
}

/* Deletes the oldest minutes that end by `until_us`: a step's worth, or about `bytes` if less. */
static int drop_minutes(sqlite3 *db, int64_t until_us, int64_t bytes, struct error *error)
{
    int64_t mark[3] = {until_us, bytes, ROWS_PER_STEP};
    int result = db_integers(
        db,
        "SELECT * FROM (SELECT mark.* FROM minute_marks AS mark,"
        "  (SELECT * FROM minute_marks ORDER BY clock_us LIMIT 1) AS gone"
        "  WHERE mark.clock_us > gone.clock_us AND mark.clock_us <= ?1 AND"
        "  (mark.bytes - gone.bytes >= ?2 OR mark.minute_row - gone.minute_row >= ?3 OR"
        "   mark.clock_us = (SELECT max(clock_us) FROM minute_marks WHERE clock_us <= ?1))"
        "  ORDER BY mark.clock_us LIMIT 1)",
        mark, 3, error);
    static const char *const deletes[] = {
        "DELETE FROM minute_marks WHERE clock_us < ?1",
        "DELETE FROM minute_rows WHERE id <= ?2",
        "DELETE FROM minute_members WHERE id <= ?2",
        "DELETE FROM run_minutes WHERE id <= ?3",
        NULL,
    };
    return result > 0 ? run_all(db, deletes, mark, 3, error) : result;
}

int retention_step(struct samples *samples, sqlite3 *db, const struct retention *retention,
                   struct error *error)
{
    /* Blocks stay until their minute is complete. */
    int64_t full_us = MIN(samples->clock_us - retention->full_ns / NS_PER_US, samples->closed_us);
    int64_t minutes_us = samples->clock_us - retention->minutes_ns / NS_PER_US;
    int result = drop_blocks(db, full_us, INT64_MAX, error);
    if (result == 0)
        result = drop_minutes(db, minutes_us, INT64_MAX, error);

    /* Stay below the cap by enough for the samples that arrive before the next upkeep. */
    int64_t room = retention->max_bytes - MIN(retention->max_bytes / 8, 8 << 20);
    int64_t excess = samples->block_bytes + samples->minute_bytes - room;
    if (result != 0 || excess <= 0)
        return result;
    result = drop_blocks(db, samples->closed_us, excess, error);
    if (result != 0)
        return result;
    if (samples->minute_bytes > samples->block_bytes)
        return drop_minutes(db, samples->closed_us, excess, error);
    if (samples->closed_us == samples->clock_us)
        return 0;
    /* The open minute alone fills most of the cap: it ends early, so that its blocks can go. */
    result = minutes_write(samples, db, true, error);
    return result < 0 ? result : 1;
}
