#include "store/runs/parts.h"

#include "lib/runs/run_arrays.h"
#include "lib/runs/run_attachments.h"
#include "store/runs/sql.h"
#include "store/runs/thread_blocks.h"

/* A part's rows are called by its name, or by that with a number. */
#define OF_PART "run = ?1 AND part BETWEEN ?2 AND ?2 || '!'"

static int put_row(sqlite3 *db, const struct run *run, const struct part *part, const char *name,
                   struct error *error)
{
    sqlite3_stmt *statement =
        sql_query(db,
                  "INSERT INTO run_parts (run, part, events, items) VALUES (?1, ?2, ?3, ?4) "
                  "ON CONFLICT (run, part) DO UPDATE SET events = ?3, items = ?4",
                  "it", run->key, name);
    json_t *events = json_array();
    for (size_t i = 0; part->values && i < run->n_counters; i++)
        json_array_append_new(events, json_text(run->counters[i].name));
    sql_bind_json(statement, 3, events);
    sql_bind_json(statement, 4, part_to_json(run, part, FORM_PACKED));
    return sql_finish(db, statement, NULL, error);
}

/* Deletes its rows after the one called `last`. */
static int drop_rows(sqlite3 *db, const struct run *run, const struct part *part, const char *last,
                     struct error *error)
{
    static const char sql[] = "DELETE FROM run_parts WHERE " OF_PART " AND part > ?3";
    return sql_finish(db, sql_query(db, sql, "itt", run->key, part->name, last), NULL, error);
}

static int replace_steps(sqlite3 *db, const struct run *run, bool is_new, struct error *error)
{
    const struct part *part = &part_table[PART_STEPS];
    char name[32] = "";
    int r = 0;
    for (size_t first = 0; r >= 0 && first < run->n_steps; first += STEPS_PER_ROW) {
        struct run row = *run;
        row.steps += first;
        row.n_steps = MIN(run->n_steps - first, STEPS_PER_ROW);
        snprintf(name, sizeof(name), first ? "%s %07zu" : "%s", part->name, first);
        if (!step_is_left_out(row.steps))
            r = put_row(db, &row, part, name, error);
    }
    return r < 0 || is_new ? r : drop_rows(db, run, part, name, error);
}

static int replace_part(sqlite3 *db, const struct run *run, const struct part *part, bool is_new,
                        struct error *error)
{
    if (part == &part_table[PART_STEPS])
        return replace_steps(db, run, is_new, error);
    bool threads = part == &part_table[PART_THREADS];
    bool packed = threads && thread_blocks_can_hold(run);
    int r = threads && !is_new ? thread_blocks_delete(db, run->key, error) : 0;
    if (r >= 0 && packed)
        r = thread_blocks_put(db, run, error);
    if (r >= 0 && !packed && part_length(run, part))
        return put_row(db, run, part, part->name, error);
    return r < 0 || is_new ? r : drop_rows(db, run, part, "", error);
}

static int replace_attachment(sqlite3 *db, const struct run *run,
                              const struct attachment *attachment, struct error *error)
{
    const void *object = attachment_get(run, attachment);
    const char *sql = object ? "INSERT INTO run_attachments (run, part, data) VALUES (?1, ?2, ?3) "
                               "ON CONFLICT (run, part) DO UPDATE SET data = ?3"
                             : "DELETE FROM run_attachments WHERE run = ?1 AND part = ?2";
    sqlite3_stmt *statement = sql_query(db, sql, "it", run->key, attachment->name);
    AUTO_BUF struct buf data = {0};
    if (statement && object) {
        attachment->pack(object, &data);
        sqlite3_bind_blob(statement, 3, buf_text(&data), (int)data.length, SQLITE_STATIC);
    }
    return sql_finish(db, statement, NULL, error);
}

int parts_put(sqlite3 *db, const struct run *run, bool is_new, struct error *error)
{
    int r = 0;
    for (const struct part *part = part_table; r >= 0 && part < part_table + PART_COUNT; part++)
        if (run->parts & part->flag)
            r = replace_part(db, run, part, is_new, error);
    ATTACHMENTS_FOREACH (each)
        if (r >= 0 && run->parts & each->flag && (!is_new || attachment_get(run, each)))
            r = replace_attachment(db, run, each, error);
    return r;
}

int parts_delete(sqlite3 *db, int64_t key, struct error *error)
{
    int r = db_integers(db, "DELETE FROM run_parts WHERE run = ?", &key, 1, error);
    if (r >= 0)
        r = db_integers(db, "DELETE FROM run_attachments WHERE run = ?", &key, 1, error);
    return r < 0 ? r : thread_blocks_delete(db, key, error);
}

int parts_add_bytes(sqlite3 *db, int64_t key, int64_t *bytes, struct error *error)
{
    int64_t value = key;
    int r = db_integers(
        db,
        "SELECT (SELECT total(length(events) + length(items)) FROM run_parts WHERE run = ?1) + "
        "(SELECT total(length(data)) FROM run_attachments WHERE run = ?1) + "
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

static int fail_damaged(const struct run *run, const struct error *cause, struct error *error)
{
    return FAIL(error, EIO, "the stored run %lld is damaged: %s", (long long)run->key, cause->text);
}

static int get_part(sqlite3 *db, struct run *run, const struct part *part, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        sql_query(db, "SELECT events, items FROM run_parts WHERE " OF_PART " ORDER BY part", "it",
                  run->key, part->name);
    int r = sql_step(db, statement, error);
    if (r == 0 && part == &part_table[PART_THREADS])
        return thread_blocks_get(db, run, error);
    for (; r > 0; r = sql_step(db, statement, error)) {
        AUTO_JSON json_t *events = column_json(statement, 0), *items = column_json(statement, 1);
        struct error cause;
        if (part_from_json(run, part, items, events, &cause) < 0)
            return fail_damaged(run, &cause, error);
    }
    return r;
}

static int get_attachment(sqlite3 *db, struct run *run, const struct attachment *attachment,
                          struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        sql_query(db, "SELECT data FROM run_attachments WHERE run = ? AND part = ?", "it", run->key,
                  attachment->name);
    int r = sql_step(db, statement, error);
    if (r <= 0)
        return r;
    const void *data = sqlite3_column_blob(statement, 0);
    struct error cause;
    void *object =
        attachment->unpack(data ? data : "", (size_t)sqlite3_column_bytes(statement, 0), &cause);
    attachment_set(run, attachment, object);
    return object ? 0 : fail_damaged(run, &cause, error);
}

int runs_get_parts(sqlite3 *db, struct run *run, unsigned parts, struct error *error)
{
    parts &= ~run->parts;
    int r = 0;
    for (const struct part *part = part_table; r >= 0 && part < part_table + PART_COUNT; part++)
        if (parts & part->flag)
            r = get_part(db, run, part, error);
    ATTACHMENTS_FOREACH (each)
        if (r >= 0 && parts & each->flag)
            r = get_attachment(db, run, each, error);
    run->parts |= parts;
    if (r < 0)
        run_drop_parts(run, parts);
    return MIN(r, 0);
}
