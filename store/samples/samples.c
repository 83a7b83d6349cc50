#include "store/samples/samples.h"

#include "store/samples/scan.h"

/* Upkeep is due after this much new data, or this much sampled time. */
#define UPKEEP_BYTES (256 << 10)
#define UPKEEP_US (120 * US_PER_S)

#define SPARE_BYTES (16 << 20) /* free pages that will soon be used again */

static int load(struct samples *samples, sqlite3 *db, struct error *error)
{
    if (samples->loaded)
        return 0;
    int64_t row[3];
    int result = db_integers(db,
                             "SELECT (SELECT max(clock_us) FROM minute_marks),"
                             " (SELECT max(id) FROM blocks), (SELECT max(id) FROM staged)",
                             row, 3, error);
    if (result < 0)
        return result;
    samples->closed_us = row[0];
    samples->clock_us = MAX(row[0], block_clock(MAX(row[1], row[2])));
    samples->loaded = true;
    /* After a crash, the open minute has blocks but no rows in `minutes` yet. */
    return minutes_write(samples, db, false, error);
}

int64_t samples_insert(sqlite3 *db, bool staged, int64_t id, const struct block_maker *block,
                       struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *insert =
        db_prepare(db, staged ? "INSERT INTO staged VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)"
                              : "INSERT INTO blocks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)");
    if (!insert)
        return db_failure(db, error);
    /* A block's size on disk, with the links of its overflow pages and its share of a partly filled
     * leaf page. */
    int64_t size = (int64_t)(block->header.length + block->data.length);
    int64_t bytes = size + size / 1000 + MIN(size / 3, 1500) + 100;
    const int64_t numbers[] = {id, block->first_us, block->last_us, (int64_t)block->n_ticks, bytes};
    for (int i = 0; i < (int)ARRAY_LEN(numbers); i++)
        sqlite3_bind_int64(insert, i + 1, numbers[i]);
    sqlite3_bind_blob64(insert, 6, block->header.data, block->header.length, SQLITE_STATIC);
    sqlite3_bind_blob64(insert, 7, buf_text(&block->data), block->data.length, SQLITE_STATIC);
    return sqlite3_step(insert) == SQLITE_DONE ? bytes : db_failure(db, error);
}

struct staging {
    struct samples *samples;
    sqlite3 *db;
    struct error *error;
};

static int stage(const struct block_maker *block, int shard, int64_t minute, void *context)
{
    const struct staging *staging = context;
    struct samples *samples = staging->samples;
    if (shard == 0) {
        int result = minute == samples->open_minute
                         ? 0
                         : minutes_write(samples, staging->db, true, staging->error);
        if (result < 0)
            return result;
        samples->open_minute = minute;
        samples->clock_us += block->sampled_us;
    }
    int64_t bytes = samples_insert(staging->db, true, block_id(samples->clock_us, shard), block,
                                   staging->error);
    if (bytes < 0)
        return (int)bytes;
    samples->added_bytes += bytes;
    if (!samples->oldest_full_us)
        samples->oldest_full_us = block->first_us;
    return 0;
}

int samples_write(struct samples *samples, sqlite3 *db, struct ticks *ticks, bool show_minute,
                  struct error *error)
{
    int result = load(samples, db, error);
    if (result >= 0)
        result = ticks_to_blocks(ticks, stage, &(struct staging){samples, db, error});
    return result >= 0 && show_minute ? minutes_write(samples, db, false, error) : result;
}

bool samples_need_upkeep(const struct samples *samples, const struct retention *retention)
{
    int64_t keep_us = MIN(retention->full_ns, retention->minutes_ns) / NS_PER_US;
    return !samples->measured ||
           samples->added_bytes > MIN(UPKEEP_BYTES, retention->max_bytes / 16) ||
           samples->clock_us - samples->upkeep_us > MIN(UPKEEP_US, keep_us / 4);
}

static int measure(struct samples *samples, sqlite3 *db, struct error *error)
{
    int64_t row[4];
    int result = db_integers(db,
                             "SELECT (SELECT total(bytes) FROM blocks INDEXED BY blocks_by_time)"
                             "  + (SELECT total(bytes) FROM staged),"
                             " (SELECT bytes FROM minute_marks ORDER BY clock_us DESC LIMIT 1)"
                             "  - (SELECT bytes FROM minute_marks ORDER BY clock_us LIMIT 1),"
                             " coalesce((SELECT first_us FROM blocks ORDER BY id LIMIT 1),"
                             "  (SELECT first_us FROM staged ORDER BY id LIMIT 1)),"
                             " (SELECT time FROM minute_rows ORDER BY id LIMIT 1) * 1000000",
                             row, 4, error);
    if (result < 0)
        return result;
    samples->block_bytes = row[0];
    samples->minute_bytes = row[1];
    samples->oldest_full_us = row[2];
    samples->oldest_minute_us = row[3];
    samples->added_bytes = 0;
    samples->upkeep_us = samples->clock_us;
    samples->measured = true;
    return 0;
}

int samples_keep_up(struct samples *samples, sqlite3 *db, const struct retention *retention,
                    bool closing, struct error *error)
{
    struct db_size size = {0};
    int result = load(samples, db, error);
    if (result >= 0)
        result = measure(samples, db, error);
    if (result >= 0)
        result = db_get_size(db, &size, error);
    /* Compaction may bring the size under the cap without a loss. */
    if (result >= 0)
        result = compact_step(samples, db, retention->max_bytes, closing, error);
    if (result == 0)
        result = retention_step(samples, db, retention, error);
    if (result == 0 && size.free_bytes > (closing ? 0 : MIN(SPARE_BYTES, retention->max_bytes / 4)))
        result = db_shrink_step(db, SHRINK_STEP_PAGES, error);
    return result;
}

void samples_report(struct samples *samples, struct writer_status *status)
{
    status->short_minutes += samples->short_minutes;
    samples->short_minutes = 0;
    if (!samples->measured)
        return;
    status->sample_bytes = samples->block_bytes + samples->minute_bytes + samples->added_bytes;
    status->oldest_full_us = samples->oldest_full_us;
    status->oldest_minute_us = samples->oldest_minute_us;
}

void samples_forget(struct samples *samples)
{
    *samples = (struct samples){0};
}
