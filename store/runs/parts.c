#include "store/runs/parts.h"

#include "lib/runs/run_arrays.h"
#include "store/runs/sql.h"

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

int parts_put(sqlite3 *db, const struct run *run, bool is_new, struct error *error)
{
    int r = 0;
    for (const struct part *part = part_table; r >= 0 && part < part_table + PART_COUNT; part++)
        if (run->parts & part->flag && part_length(run, part))
            r = put_part(db, run, part, error);
        else if (run->parts & part->flag && !is_new)
            r = drop_part(db, run, part, error);
    return r;
}

int parts_delete(sqlite3 *db, int64_t key, struct error *error)
{
    return sql_finish(db, sql_query(db, "DELETE FROM run_parts WHERE run = ?", "i", key), NULL,
                      error);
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
        return r;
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
