/* Staged blocks are small, so their headers and their slack in pages cost as much as their values.
 * Every shard is cut at the same clocks, so that retention removes whole stretches of time. */
#include "lib/samples/join.h"
#include "lib/util/alloc.h"
#include "store/samples/samples.h"
#include "store/samples/scan.h"

/* A long block is due at GOOD_TICKS with GOOD_BYTES, or at any of the limits. The limits bound the
 * memory, which is about three times one shard's bytes. It is also due at an eighth of the size
 * cap, since it is deleted whole. */
enum {
    GOOD_TICKS = 300,
    GOOD_BYTES = 64 << 10,
    TICK_LIMIT = BLOCK_TICK_LIMIT * 3 / 4,
    BYTE_LIMIT = 384 << 10,
    INPUT_LIMIT = 128,
};

/* The clock up to which staged blocks are to be joined; 0 if none are yet. */
static int64_t choose_end(const struct samples *samples, sqlite3 *db, int64_t cap_bytes, bool all,
                          struct error *error)
{
    int64_t begun[2];
    int result = db_integers(
        db, "SELECT (SELECT max(id) FROM blocks), (SELECT min(id) FROM staged)", begun, 2, error);
    if (result < 0 || !begun[1])
        return MIN(result, 0);
    if (block_clock(begun[1]) <= block_clock(begun[0]))
        return block_clock(begun[0]);

    AUTO_STATEMENT sqlite3_stmt *select = db_prepare(
        db, "SELECT id / 128, max(ticks), max(bytes), sum(bytes) FROM"
            " (SELECT id, ticks, bytes FROM staged ORDER BY id LIMIT 16384) GROUP BY 1 ORDER BY 1");
    int64_t end_us = 0, ticks = 0, bytes = 0, all_bytes = 0;
    int step = SQLITE_ERROR, inputs = 0;
    bool due = false;
    while (select && !due && (step = sqlite3_step(select)) == SQLITE_ROW) {
        end_us = sqlite3_column_int64(select, 0);
        ticks += sqlite3_column_int64(select, 1);
        bytes += sqlite3_column_int64(select, 2);
        all_bytes += sqlite3_column_int64(select, 3);
        due = all_bytes >= cap_bytes / 8 || (ticks >= GOOD_TICKS && bytes >= GOOD_BYTES) ||
              ticks >= TICK_LIMIT || bytes >= BYTE_LIMIT || ++inputs >= INPUT_LIMIT;
    }
    if (step != SQLITE_ROW && step != SQLITE_DONE)
        return db_failure(db, error);
    if (!due && !all)
        return 0;
    /* The open minute's rows are worked out from whole blocks. */
    return block_clock(begun[1]) <= samples->closed_us ? MIN(end_us, samples->closed_us) : end_us;
}

struct inputs {
    struct merge_input items[INPUT_LIMIT];
    int64_t ids[INPUT_LIMIT];
    size_t count;
};

static void inputs_free(struct inputs *inputs)
{
    for (size_t i = 0; i < INPUT_LIMIT; i++) {
        buf_release(&inputs->items[i].header);
        buf_release(&inputs->items[i].data);
        block_release(&inputs->items[i].block);
    }
    free(inputs);
}
DEFINE_AUTO(struct inputs *, inputs_free)

static struct buf copy_blob(sqlite3_stmt *select, int column)
{
    const void *data = sqlite3_column_blob(select, column);
    size_t size = (size_t)sqlite3_column_bytes(select, column);
    return (struct buf){xmemdup(data, size, 1), size, size};
}

/* The blocks up to `end_us` of the shard that has the oldest. Stops at a damaged one. */
static int load_inputs(sqlite3 *db, int64_t end_us, struct inputs *inputs, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *select =
        db_prepare(db, "SELECT id, header, data FROM staged WHERE id < ?1"
                       " AND id % 128 = (SELECT min(id) FROM staged) % 128 ORDER BY id");
    if (!select)
        return db_failure(db, error);
    sqlite3_bind_int64(select, 1, block_id(end_us + 1, 0));
    for (; inputs->count < INPUT_LIMIT; inputs->count++) {
        int step = sqlite3_step(select);
        if (step != SQLITE_ROW)
            return step == SQLITE_DONE ? 0 : db_failure(db, error);
        struct merge_input *input = &inputs->items[inputs->count];
        inputs->ids[inputs->count] = sqlite3_column_int64(select, 0);
        input->header = copy_blob(select, 1);
        input->data = copy_blob(select, 2);
        if (!block_open(&input->block, input->header.data, input->header.length))
            break;
    }
    return 0;
}

static int list_jobs(sqlite3 *db, int64_t id, const struct buf *header, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *insert =
        db_prepare(db, "INSERT OR IGNORE INTO block_jobs VALUES (?1, ?2)");
    if (!insert)
        return db_failure(db, error);
    sqlite3_bind_int64(insert, 1, id);
    AUTO_BLOCK struct block block = {0};
    block_open(&block, header->data, header->length);
    for (int64_t run = 0; block_next(&block); run = block.series.run) {
        if (block.series.run == run || !block.series.run)
            continue;
        sqlite3_bind_text(insert, 2, block.series.job_id, -1, SQLITE_STATIC);
        if (sqlite3_step(insert) != SQLITE_DONE)
            return db_failure(db, error);
        sqlite3_reset(insert);
    }
    return 0;
}

int compact_step(const struct samples *samples, sqlite3 *db, int64_t cap_bytes, bool all,
                 struct error *error)
{
    int64_t end_us = choose_end(samples, db, cap_bytes, all, error);
    if (end_us <= 0)
        return (int)end_us;
    AUTO(inputs_free) struct inputs *inputs = xcalloc(1, sizeof(*inputs));
    int result = load_inputs(db, end_us, inputs, error);
    if (result < 0)
        return result;

    AUTO_BLOCK_MAKER struct block_maker joined = {0};
    size_t count = merge_count(inputs->items, inputs->count);
    size_t whole = count ? merge_blocks(inputs->items, count, &joined) : 0;
    int64_t id = inputs->ids[count && whole == count ? count - 1 : whole];
    if (!count || whole < count) {
        /* A damaged block is moved unchanged, so that queries still report it and compaction can go
         * on. */
        result =
            db_integers(db, "INSERT INTO blocks SELECT * FROM staged WHERE id = ?1", &id, 1, error);
        if (result >= 0)
            result = db_integers(db, "DELETE FROM staged WHERE id = ?1", &id, 1, error);
        return result < 0 ? result : 1;
    }
    inputs_free(TAKE(inputs));
    result =
        db_integers(db, "DELETE FROM staged WHERE id <= ?1 AND id % 128 = ?1 % 128", &id, 1, error);
    if (result >= 0)
        result = (int)MIN(samples_insert(db, false, id, &joined, error), 0);
    if (result >= 0)
        result = list_jobs(db, id, &joined.header, error);
    return result < 0 ? result : 1;
}
