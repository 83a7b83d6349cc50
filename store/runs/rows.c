#include "store/runs/rows.h"

#include <pthread.h>

#include "lib/runs/field.h"
#include "lib/runs/figures.h"
#include "lib/runs/node_totals.h"
#include "lib/util/alloc.h"
#include "lib/util/buf.h"
#include "store/runs/parts.h"
#include "store/runs/sql.h"

static const char *const origin_names[] = {"local", "imported", "merged", ""};

/* The columns that follow those of run_fields. */
enum { COUNTERS, COVERAGE, NODE_TOTALS, ORIGIN, PART_OF, CHANGED, VERSION, COMPARED, EXTRA_COUNT };
#define EXTRA_COLUMNS "counters, coverage, node_totals, origin, part_of, changed, version, compared"

/* In each, parameter or column i is that of the i-th field. */
static struct {
    char *select, *insert, *replace, *refresh;
    int n_fields;
} statements;

static void compose_statements(void)
{
    AUTO_BUF struct buf columns = {0}, marks = {0}, changes = {0}, same = {0};
    int n = 0;
    for (const struct run_field *field = run_fields; field->name; field++) {
        const char *column = field_column(field);
        buf_printf(&columns, "%s, ", column);
        n++;
        if (field->indexed)
            buf_printf(&same, " AND %s IS ?%d", column, n);
        else if (!field->from_store)
            buf_printf(&changes, "%s = ?%d, ", column, n);
    }
    for (int i = 0; i < n + EXTRA_COUNT; i++)
        buf_puts(&marks, i ? ",?" : "?");

    statements.n_fields = n;
    statements.select =
        xasprintf("SELECT %s" EXTRA_COLUMNS " FROM runs WHERE key = ?", buf_text(&columns));
    AUTO_FREE char *into = xasprintf("INTO runs (%s" EXTRA_COLUMNS ") VALUES (%s)",
                                     buf_text(&columns), buf_text(&marks));
    statements.insert = xasprintf("INSERT %s", into);
    statements.replace = xasprintf("REPLACE %s", into);
    statements.refresh =
        xasprintf("UPDATE runs SET %scounters = ?%d, coverage = ?%d, node_totals = ?%d "
                  "WHERE key = ?1 AND part_of IS NULL%s",
                  buf_text(&changes), n + 1 + COUNTERS, n + 1 + COVERAGE, n + 1 + NODE_TOTALS,
                  buf_text(&same));
}

static sqlite3_stmt *prepare(sqlite3 *db, char *const *sql)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compose_statements);
    return db_prepare(db, *sql);
}

static void bind_text(sqlite3_stmt *statement, int parameter, const char *text)
{
    sqlite3_bind_text(statement, parameter, text, -1, SQLITE_STATIC);
}

static void bind_run(sqlite3_stmt *statement, const struct run *run)
{
    int at = 1;
    for (const struct run_field *field = run_fields; field->name; field++, at++) {
        if (field->type == FIELD_TEXT)
            bind_text(statement, at, RUN_FIELD(run, field, char *));
        else if (field->type == FIELD_CHOICE)
            bind_text(statement, at, field->choices[RUN_FIELD(run, field, int)]);
        else if (field->type == FIELD_FIGURE)
            sqlite3_bind_double(statement, at, field_get(run, field)); /* NAN is NULL */
        else if (field_is_known(run, field))
            sqlite3_bind_int64(statement, at, RUN_FIELD(run, field, int64_t));
    }

    json_t *values = json_object(), *coverage = json_object();
    for (size_t i = 0; i < run->n_counters; i++) {
        json_object_set_new(values, run->counters[i].name, json_exact(run->counters[i].value));
        json_object_set_new(coverage, run->counters[i].name, json_exact(run->counters[i].coverage));
    }
    sql_bind_json(statement, at + COUNTERS, values);
    sql_bind_json(statement, at + COVERAGE, coverage);
    if (run->n_node_totals)
        sql_bind_json(statement, at + NODE_TOTALS, node_totals_to_json(run, false));
}

int row_put(sqlite3 *db, const struct run *run, const struct row_meta *meta, bool is_new,
            struct error *error)
{
    sqlite3_stmt *statement = prepare(db, is_new ? &statements.insert : &statements.replace);
    if (!statement)
        return db_failure(db, error);
    int extra = statements.n_fields + 1;
    bind_run(statement, run);
    bind_text(statement, extra + ORIGIN, origin_names[meta->origin]);
    sql_bind_known(statement, extra + PART_OF, meta->part_of);
    sql_bind_known(statement, extra + CHANGED, meta->changed);
    sql_bind_known(statement, extra + VERSION, meta->version);
    sqlite3_bind_int(statement, extra + COMPARED, meta->compared);
    int r = sql_finish(db, statement, NULL, error);
    return r < 0 ? r : parts_put(db, run, is_new, error);
}

int row_refresh(sqlite3 *db, const struct run *run, struct error *error)
{
    sqlite3_stmt *statement = prepare(db, &statements.refresh);
    if (!statement)
        return db_failure(db, error);
    bind_run(statement, run);
    int r = sql_finish(db, statement, NULL, error);
    if (r < 0 || !sqlite3_changes(db))
        return r;
    r = parts_put(db, run, false, error);
    return r < 0 ? r : 1;
}

int row_delete(sqlite3 *db, int64_t key, struct error *error)
{
    int r = sql_finish(db, sql_query(db, "DELETE FROM runs WHERE key = ?", "i", key), NULL, error);
    if (r >= 0)
        r = db_integers(db, "DELETE FROM site_runs WHERE key = ?", &key, 1, error);
    return r < 0 ? r : parts_delete(db, key, error);
}

static void read_counters(struct run *run, sqlite3_stmt *statement, int extra)
{
    AUTO_JSON json_t *values = json_loads(sql_text(statement, extra + COUNTERS), 0, NULL);
    AUTO_JSON json_t *coverage = json_loads(sql_text(statement, extra + COVERAGE), 0, NULL);
    const char *name;
    json_t *value;
    json_object_foreach (values, name, value)
        *APPEND(run->counters, run->n_counters) = (struct run_counter){
            xstrdup(name), json_get_figure(values, name), json_get_figure(coverage, name)};
}

static void read_field(struct run *run, const struct run_field *field, sqlite3_stmt *statement,
                       int column)
{
    if (field->type == FIELD_TEXT)
        replace_string(&RUN_FIELD(run, field, char *), sql_text(statement, column));
    else if (field->type == FIELD_CHOICE)
        RUN_FIELD(run, field, int) = sql_choice(statement, column, field->choices);
    else if (field->type == FIELD_FIGURE)
        RUN_FIELD(run, field, double) = sql_figure(statement, column);
    else if (field->type == FIELD_TIME)
        RUN_FIELD(run, field, int64_t) = sqlite3_column_int64(statement, column);
    else
        RUN_FIELD(run, field, int64_t) = sql_known(statement, column);
}

static struct run *read_run(sqlite3_stmt *statement)
{
    struct run *run = xcalloc(1, sizeof(*run));
    int at = 0;
    for (const struct run_field *field = run_fields; field->name; field++, at++)
        read_field(run, field, statement, at);

    read_counters(run, statement, at);
    AUTO_JSON json_t *totals = json_loads(sql_text(statement, at + NODE_TOTALS), 0, NULL);
    node_totals_from_json(run, totals, NULL);
    return run;
}

int row_get(sqlite3 *db, int64_t key, unsigned parts, struct run **result, struct row_meta *meta,
            struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement = prepare(db, &statements.select);
    if (statement)
        sqlite3_bind_int64(statement, 1, key);
    int r = sql_step(db, statement, error);
    if (r <= 0)
        return r < 0 ? r : FAIL(error, ENOENT, "no such run is stored");

    AUTO_RUN struct run *run = read_run(statement);
    int extra = statements.n_fields;
    if (meta)
        *meta = (struct row_meta){
            .origin = sql_choice(statement, extra + ORIGIN, origin_names),
            .part_of = sql_known(statement, extra + PART_OF),
            .changed = sql_known(statement, extra + CHANGED),
            .version = sql_known(statement, extra + VERSION),
            .compared = sqlite3_column_int(statement, extra + COMPARED),
        };
    r = runs_get_parts(db, run, parts, error);
    if (r >= 0)
        *result = TAKE(run);
    return r;
}

int runs_get(sqlite3 *db, int64_t key, unsigned parts, struct run **run, struct error *error)
{
    return row_get(db, key, parts, run, NULL, error);
}

int row_has_ended(sqlite3 *db, int64_t key, int64_t *part_of, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        sql_query(db, "SELECT state <> 'running', part_of FROM runs WHERE key = ?", "i", key);
    int r = sql_step(db, statement, error);
    if (r <= 0)
        return r;
    *part_of = sql_known(statement, 1);
    return sqlite3_column_int(statement, 0);
}

int rows_visit_running(sqlite3 *db, int64_t uid, bool parts, const char *const *members,
                       row_visitor *visit, void *context, struct error *error)
{
    AUTO_FREE const struct run_field **fields = NULL;
    size_t count = 0;
    AUTO_BUF struct buf sql = {0};
    buf_puts(&sql, "SELECT key, origin, part_of");
    for (; *members; members++)
        for (const struct run_field *field = run_fields; field->name; field++)
            if (streq(field->name, *members)) {
                *APPEND(fields, count) = field;
                buf_printf(&sql, ", \"%s\"", field_column(field));
            }
    buf_puts(&sql, " FROM runs INDEXED BY runs_unfinished WHERE state <> 'finished' AND "
                   "state = 'running' AND (?1 IS NULL OR uid = ?1) AND (?2 OR part_of IS NULL)");

    AUTO_STATEMENT sqlite3_stmt *statement = sql_query(db, sql.data, "ki", uid, (int64_t)parts);
    AUTO_RUN struct run *run = run_new();
    int r;
    while ((r = sql_step(db, statement, error)) > 0) {
        struct row_meta meta = ROW_META(sql_choice(statement, 1, origin_names));
        meta.part_of = sql_known(statement, 2);
        run->key = sqlite3_column_int64(statement, 0);
        for (size_t i = 0; i < count; i++)
            read_field(run, fields[i], statement, 3 + (int)i);
        visit(run, &meta, context);
    }
    return r;
}
