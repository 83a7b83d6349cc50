#include "store/runs/parts.h"

#include "lib/runs/run_arrays.h"
#include "store/runs/sql.h"
#include "store/runs/thread_blocks.h"

static int put_part(sqlite3 *db, const struct run *run, const struct part *part,
                    struct error *error)
{
    sqlite3_stmt *statement =
        sql_query(db,
                  "INSERT INTO run_parts (run, part, events, items) VALUES (?1, ?2, ?3, ?4) "
                  "ON CONFLICT (run, part) DO UPDATE SET events = ?3, items = ?4",
                  "it", run->key, part->name);
    json_t *events = json_array();
    for (size_t i = 0; part->values && i < run->n_counters; i++)
        json_array_append_new(events, json_text(run->counters[i].name));
    sql_bind_json(statement, 3, events);
    sql_bind_json(statement, 4, part_to_json(run, part, FORM_PACKED));
    return sql_finish(db, statement, NULL, error);
}

static int drop_part(sqlite3 *db, const struct run *run, const struct part *part,
                     struct error *error)
{
    static const char sql[] = "DELETE FROM run_parts WHERE run = ? AND part = ?";
    return sql_finish(db, sql_query(db, sql, "it", run->key, part->name), NULL, error);
}

static int replace_part(sqlite3 *db, const struct run *run, const struct part *part, bool is_new,
                        struct error *error)
{
    bool threads = part == &part_table[PART_THREADS];
    bool packed = threads && thread_blocks_can_hold(run);
    int r = threads && !is_new ? thread_blocks_delete(db, run->key, error) : 0;
    if (r >= 0 && packed)
        r = thread_blocks_put(db, run, error);
    if (r >= 0 && !packed && part_length(run, part))
        return put_part(db, run, part, error);
    return r < 0 || is_new ? r : drop_part(db, run, part, error);
}

int parts_put(sqlite3 *db, const struct run *run, bool is_new, struct error *error)
{
    int r = 0;
    for (const struct part *part = part_table; r >= 0 && part < part_table + PART_COUNT; part++)
        if (run->parts & part->flag)
            r = replace_part(db, run, part, is_new, error);
    return r;
}

int parts_delete(sqlite3 *db, int64_t key, struct error *error)
{
    int r = db_integers(db, "DELETE FROM run_parts WHERE run = ?", &key, 1, error);
    return r < 0 ? r : thread_blocks_delete(db, key, error);
}

int parts_add_bytes(sqlite3 *db, int64_t key, int64_t *bytes, struct error *error)
{
    int64_t value = key;
    int r = db_integers(
        db,
        "SELECT (SELECT total(length(events) + length(items)) FROM run_parts WHERE run = ?1) + "
        "(SELECT total(length(names) + count * (pid_bits + tid_bits + name_bits + cpu_bits +"
        " cpu_ns_bits + wait_ns_bits) / 8) FROM run_thread_blocks WHERE run = ?1)",
        &value, 1, error);
    *bytes += r > 0 ? value : 0;
    return r;
}

static json_t *column_json(sqlite3_stmt *statement, int column)
{
    return json_loads(sql_text(statement, column), 0, NULL);
}

static int get_part(sqlite3 *db, struct run *run, const struct part *part, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        sql_query(db, "SELECT events, items FROM run_parts WHERE run = ? AND part = ?", "it",
                  run->key, part->name);
    int r = sql_step(db, statement, error);
    if (r <= 0)
        return r == 0 && part == &part_table[PART_THREADS] ? thread_blocks_get(db, run, error) : r;
    AUTO_JSON json_t *events = column_json(statement, 0), *items = column_json(statement, 1);
    struct error cause;
    if (part_from_json(run, part, items, events, &cause) < 0)
        return FAIL(error, EIO, "the stored run %lld is damaged: %s", (long long)run->key,
                    cause.text);
    return 0;
}

int runs_get_parts(sqlite3 *db, struct run *run, unsigned parts, struct error *error)
{
    parts &= ~run->parts;
    for (const struct part *part = part_table; part < part_table + PART_COUNT; part++) {
        int r = parts & part->flag ? get_part(db, run, part, error) : 0;
        if (r < 0) {
            run_drop_parts(run, parts);
            return r;
        }
    }
    run->parts |= parts;
    return 0;
}
