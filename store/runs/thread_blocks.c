#include "store/runs/thread_blocks.h"

#include "lib/samples/codec.h"
#include "lib/util/alloc.h"
#include "store/runs/sql.h"

#define BLOCK_ROWS 128
/* The view reads eight bytes for a value, which may start at the last bit of the first. */
#define BITS_LIMIT 56

/* In the table each has three columns, from FIRST_FIELD on: least, bits and data. */
enum { PID, TID, NAME, CPU, CPU_NS, WAIT_NS, FIELD_COUNT };
enum { RUN, BLOCK, COUNT, NAMES, FIRST_FIELD };

static bool time_fits(double seconds)
{
    return isnan(seconds) || (seconds >= 0 && seconds * 1e9 < 0x1p55);
}

static int64_t to_ns(double seconds)
{
    return isnan(seconds) ? -1 : llround(seconds * 1e9);
}

static double to_seconds(int64_t time_ns)
{
    return time_ns == -1 ? NAN : (double)time_ns / 1e9;
}

bool thread_blocks_can_hold(const struct run *run)
{
    for (size_t i = 0; i < run->n_thread_times; i++)
        if (!time_fits(run->thread_times[i].cpu_s) || !time_fits(run->thread_times[i].wait_s))
            return false;
    return true;
}

void thread_blocks_round(struct run *run)
{
    if (!thread_blocks_can_hold(run))
        return;
    for (size_t i = 0; i < run->n_thread_times; i++) {
        struct run_thread *row = &run->thread_times[i];
        row->cpu_s = to_seconds(to_ns(row->cpu_s));
        row->wait_s = to_seconds(to_ns(row->wait_s));
    }
}

/* Adds the name if it is new. */
static int64_t name_index(json_t *names, const struct run_thread *row)
{
    AUTO_FREE char *text = xstrndup(row->name, strnlen(row->name, sizeof(row->name)));
    AUTO_JSON json_t *name = json_text(text);
    size_t index = 0;
    while (index < json_array_size(names) && !json_equal(json_array_get(names, index), name))
        index++;
    if (index == json_array_size(names))
        json_array_append(names, name);
    return (int64_t)index;
}

static void bind_field(sqlite3_stmt *insert, int field, const int64_t *values, size_t count)
{
    int64_t least = values[0], most = values[0];
    for (size_t i = 1; i < count; i++) {
        least = MIN(least, values[i]);
        most = MAX(most, values[i]);
    }
    size_t bits = (size_t)bit_length((uint64_t)(most - least)), size = (count * bits + 7) / 8;
    uint8_t data[BLOCK_ROWS * sizeof(uint64_t)] = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t word = (uint64_t)(values[i] - least) << (i * bits % 8);
        for (size_t at = i * bits / 8; word; word >>= 8)
            data[at++] |= (uint8_t)word;
    }
    int parameter = 1 + FIRST_FIELD + 3 * field;
    sqlite3_bind_int64(insert, parameter, least);
    sqlite3_bind_int64(insert, parameter + 1, (int64_t)bits);
    sqlite3_bind_blob(insert, parameter + 2, data, (int)size, SQLITE_TRANSIENT);
}

static int put_block(sqlite3 *db, const struct run *run, size_t first, struct error *error)
{
    size_t count = MIN(run->n_thread_times - first, BLOCK_ROWS);
    sqlite3_stmt *insert = sql_query(
        db, "INSERT INTO run_thread_blocks VALUES (?,?,?,?, ?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
        "iii", run->key, (int64_t)(first / BLOCK_ROWS), (int64_t)count);
    if (!insert)
        return db_failure(db, error);
    int64_t values[FIELD_COUNT][BLOCK_ROWS] = {0};
    json_t *names = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct run_thread *row = &run->thread_times[first + i];
        values[PID][i] = row->pid;
        values[TID][i] = (int64_t)row->tid - row->pid;
        values[NAME][i] = name_index(names, row);
        values[CPU][i] = row->cpu;
        values[CPU_NS][i] = to_ns(row->cpu_s);
        values[WAIT_NS][i] = to_ns(row->wait_s);
    }
    sql_bind_json(insert, 1 + NAMES, names);
    for (int field = 0; field < FIELD_COUNT; field++)
        bind_field(insert, field, values[field], count);
    return sql_finish(db, insert, NULL, error);
}

int thread_blocks_put(sqlite3 *db, const struct run *run, struct error *error)
{
    int r = 0;
    for (size_t first = 0; r >= 0 && first < run->n_thread_times; first += BLOCK_ROWS)
        r = put_block(db, run, first, error);
    return r;
}

static bool read_field(sqlite3_stmt *select, int field, int64_t *values, size_t count)
{
    int column = FIRST_FIELD + 3 * field;
    int64_t least = sqlite3_column_int64(select, column);
    size_t bits = (size_t)sqlite3_column_int64(select, column + 1);
    const uint8_t *data = sqlite3_column_blob(select, column + 2);
    if (bits > BITS_LIMIT || (size_t)sqlite3_column_bytes(select, column + 2) * 8 < count * bits)
        return false;
    for (size_t i = 0; i < count; i++) {
        uint64_t word = 0;
        for (size_t byte = 0; 8 * byte < i * bits % 8 + bits; byte++)
            word |= (uint64_t)data[i * bits / 8 + byte] << 8 * byte;
        word = word >> (i * bits % 8) & ((UINT64_C(1) << bits) - 1);
        values[i] = add_wrapping(least, (int64_t)word);
    }
    return true;
}

static bool read_block(sqlite3_stmt *select, struct run *run)
{
    size_t count = (size_t)sqlite3_column_int64(select, COUNT);
    AUTO_JSON json_t *names = json_loads(sql_text(select, NAMES), 0, NULL);
    int64_t values[FIELD_COUNT][BLOCK_ROWS];
    for (int field = 0; field < FIELD_COUNT; field++)
        if (count > BLOCK_ROWS || !read_field(select, field, values[field], count))
            return false;
    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(names, (size_t)values[NAME][i]));
        if (!name)
            return false;
        struct run_thread *row = APPEND(run->thread_times, run->n_thread_times);
        row->pid = (int)values[PID][i];
        row->tid = (int)add_wrapping(values[PID][i], values[TID][i]);
        row->cpu = (int)values[CPU][i];
        row->cpu_s = to_seconds(values[CPU_NS][i]);
        row->wait_s = to_seconds(values[WAIT_NS][i]);
        snprintf(row->name, sizeof(row->name), "%s", name);
    }
    return true;
}

int thread_blocks_get(sqlite3 *db, struct run *run, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *select = sql_query(
        db, "SELECT * FROM run_thread_blocks WHERE run = ? ORDER BY block", "i", run->key);
    int r;
    while ((r = sql_step(db, select, error)) > 0)
        if (!read_block(select, run))
            return FAIL(error, EIO, "the threads of the stored run %lld are damaged",
                        (long long)run->key);
    return r;
}

int thread_blocks_delete(sqlite3 *db, int64_t key, struct error *error)
{
    return sql_finish(db, sql_query(db, "DELETE FROM run_thread_blocks WHERE run = ?", "i", key),
                      NULL, error);
}
