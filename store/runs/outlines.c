#include "store/runs/outlines.h"

#include "lib/runs/field.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"
#include "store/runs/sql.h"

/* Reading a run's row costs as much as passing over this many entries of runs_listed. */
#define ROW_COST 32
#define MEMBER_LIMIT 16

struct visit {
    sqlite3 *db;
    const struct run_filter *filter;
    const struct run_field *fields[MEMBER_LIMIT];
    int n_fields;
    outline_visitor *visitor;
    void *context;
};

DEFINE_AUTO(sqlite3_stmt *, sqlite3_finalize)

#define OF_HOST "FROM runs INDEXED BY runs_of_host WHERE host = ?10"
#define BY_KEY "NOT INDEXED"

/* `from` follows the table's name. */
static void add_source(struct buf *sql, const char *from, const struct run_filter *filter)
{
    const struct {
        bool given;
        const char *term;
    } terms[] = {
        {filter->app, "app IS nullif(?3, '')"},
        {filter->user, "user = ?4"},
        {filter->uid != -1, "uid = ?5"},
        {filter->state != -1, "state = ?6"},
        {filter->account, "account = ?7"},
        {filter->partition, "\"partition\" = ?8"},
        {filter->outcome, "outcome = ?9"},
        {filter->host, streq(from, BY_KEY)
                           ? "key IN (SELECT coalesce(part_of, key) " OF_HOST ")"
                           : "(host = ?10 OR host IS NULL AND key IN (SELECT part_of " OF_HOST
                             " AND part_of NOT NULL))"},
    };
    buf_printf(sql, " FROM runs %s WHERE part_of IS NULL AND start_us >= ?1 AND start_us < ?2",
               from);
    for (size_t i = 0; i < ARRAY_LEN(terms); i++)
        if (terms[i].given)
            buf_printf(sql, " AND %s", terms[i].term);
}

/* There are too many combinations for the connection to keep their statements. */
static sqlite3_stmt *prepare(sqlite3 *db, const char *sql, const struct run_filter *filter)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        return NULL;
    const char *const texts[] = {
        [3] = filter->app,
        [4] = filter->user,
        [6] = filter->state == -1 ? NULL : run_state_names[filter->state],
        [7] = filter->account,
        [8] = filter->partition,
        [9] = run_outcome_names[filter->outcome],
        [10] = filter->host,
    };
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++)
        if (i == 1 || i == 2 || i == 5)
            sqlite3_bind_int64(statement, i,
                               i == 1   ? filter->since_us
                               : i == 2 ? filter->until_us
                                        : filter->uid);
        else
            sqlite3_bind_text(statement, i, texts[i], -1, SQLITE_STATIC);
    return statement;
}

static void read_outline(const struct visit *visit, sqlite3_stmt *statement, struct run *run)
{
    run->start_us = sqlite3_column_int64(statement, 0);
    run->key = sqlite3_column_int64(statement, 1);
    for (int i = 0; i < visit->n_fields; i++) {
        const struct run_field *field = visit->fields[i];
        if (field->type == FIELD_TEXT)
            RUN_FIELD(run, field, const char *) = sql_text(statement, 2 + i);
        else
            field_set(run, field, sql_figure(statement, 2 + i));
    }
}

/* Only a walk that is `ordered` can stop early. */
static int walk(const struct visit *visit, const char *from, const char *states, bool ordered,
                struct error *error)
{
    AUTO_BUF struct buf sql = {0};
    buf_puts(&sql, "SELECT start_us, key");
    for (int i = 0; i < visit->n_fields; i++)
        buf_printf(&sql, ", \"%s\"", field_column(visit->fields[i]));
    add_source(&sql, from, visit->filter);
    buf_printf(&sql, " AND %s%s", states, ordered ? " ORDER BY start_us DESC, key DESC" : "");

    AUTO(sqlite3_finalize) sqlite3_stmt *statement = prepare(visit->db, sql.data, visit->filter);
    AUTO_RUN struct run *blank = run_new();
    struct run outline = *blank;
    int r;
    while ((r = sql_step(visit->db, statement, error)) > 0) {
        read_outline(visit, statement, &outline);
        if (!visit->visitor(&outline, visit->context) && ordered)
            return 0;
    }
    return r;
}

/* Gives 1 where the index, or with NULL the host, has so few runs for the filter that reading their
 * rows is the quicker way. Keys run from 0 in both directions, so their span stands for the number
 * of runs. */
static int has_few(const struct visit *visit, const char *index, const struct run_filter *narrow,
                   struct error *error)
{
    AUTO_BUF struct buf sql = {0};
    buf_puts(&sql, "SELECT 1 ");
    if (index)
        add_source(&sql, index, narrow);
    else
        buf_puts(&sql, OF_HOST);
    buf_printf(&sql,
               " LIMIT 1 OFFSET coalesce((SELECT max(key) FROM runs) - "
               "(SELECT min(key) FROM runs), 0) / %d",
               ROW_COST);
    AUTO(sqlite3_finalize) sqlite3_stmt *statement = prepare(visit->db, sql.data, narrow);
    int r = sql_step(visit->db, statement, error);
    return r < 0 ? r : !r;
}

static int walk_ended(const struct visit *visit, struct error *error)
{
    static const char ended[] = "state <> 'running'";
    const struct run_filter *filter = visit->filter;
    int few = filter->host ? has_few(visit, NULL, filter, error) : 0;
    if (few)
        return few < 0 ? few : walk(visit, BY_KEY, ended, false, error);

    struct run_filter narrow = ANY_RUN;
    const char *index = NULL;
    if (filter->uid != -1) {
        narrow.uid = filter->uid;
        index = "INDEXED BY runs_by_uid";
    } else if (filter->user) {
        narrow.user = filter->user;
        index = "INDEXED BY runs_by_user";
    } else if (filter->app) {
        narrow.app = filter->app;
        index = "INDEXED BY runs_by_app";
    }
    few = index ? has_few(visit, index, &narrow, error) : 0;
    return few < 0 ? few : walk(visit, few ? index : "INDEXED BY runs_listed", ended, true, error);
}

int outlines_visit(sqlite3 *db, const struct run_filter *filter, const char *members,
                   outline_visitor *visitor, void *context, struct error *error)
{
    struct visit visit = {db, filter, .visitor = visitor, .context = context};
    for (const struct run_field *field = run_fields; field->name; field++)
        if (word_listed(members, field->name) && visit.n_fields < MEMBER_LIMIT)
            visit.fields[visit.n_fields++] = field;

    int r = 0;
    if (filter->state == -1 || filter->state == RUN_RUNNING)
        r = walk(&visit, "INDEXED BY runs_unfinished", "state <> 'finished' AND state = 'running'",
                 false, error);
    return r < 0 || filter->state == RUN_RUNNING ? r : walk_ended(&visit, error);
}
