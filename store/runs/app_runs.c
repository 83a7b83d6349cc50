#include "store/runs/app_runs.h"

#include "store/runs/sql.h"
#include "store/runs/summaries.h"

/* Reading so many rows takes about as long as a search of the summaries. */
#define ROW_LIMIT 512

static sqlite3_stmt *query_row(sqlite3 *db, const char *sql, int64_t owner, const struct run *run)
{
    return sql_query(db, sql, "itii", owner, run->app ? run->app : "", run->start_us, run->key);
}

static int put_row(sqlite3 *db, int64_t owner, const struct run *run, const struct buf *brief,
                   struct error *error)
{
    sqlite3_stmt *statement =
        query_row(db, "REPLACE INTO app_runs VALUES (?, ?, ?, ?, ?)", owner, run);
    if (statement)
        sqlite3_bind_blob64(statement, 5, brief->data, brief->length, SQLITE_STATIC);
    return sql_finish(db, statement, NULL, error);
}

int app_runs_put(sqlite3 *db, const struct run *run, struct error *error)
{
    AUTO_BUF struct buf brief = {0};
    snapshot_encode_brief(run, &brief);
    int r = run->uid == -1 ? 0 : put_row(db, run->uid, run, &brief, error);
    return r < 0 || run_is_claimed(run) ? r : put_row(db, -1, run, &brief, error);
}

int app_runs_delete(sqlite3 *db, const struct run *run, struct error *error)
{
    static const char sql[] =
        "DELETE FROM app_runs WHERE (owner, app, start_us, key) = (?, ?, ?, ?)";
    int r = sql_finish(db, query_row(db, sql, -1, run), NULL, error);
    return r < 0 ? r : sql_finish(db, query_row(db, sql, run->uid, run), NULL, error);
}

int app_runs_sum(sqlite3 *db, const struct run_filter *filter, struct snapshot *snapshot,
                 struct error *error)
{
    if (filter->since_us <= 0 && filter->until_us == INT64_MAX)
        return summaries_get(db, filter, snapshot, error);
    AUTO_STATEMENT sqlite3_stmt *row =
        sql_query(db,
                  "SELECT start_us, figures FROM app_runs WHERE owner = ? AND app = ? "
                  "AND start_us >= ? AND start_us < ? ORDER BY start_us",
                  "itii", filter->uid, filter->app, filter->since_us, filter->until_us);
    int64_t last_us = 0;
    int r;
    for (size_t count = 0; (r = sql_step(db, row, error)) > 0; count++) {
        int64_t start_us = sqlite3_column_int64(row, 0);
        if (count >= ROW_LIMIT && start_us != last_us) {
            struct run_filter rest = *filter;
            rest.since_us = start_us;
            return summaries_get(db, &rest, snapshot, error);
        }
        last_us = start_us;
        sqlite3_value *figures = sqlite3_column_value(row, 1);
        const void *data = sqlite3_value_blob(figures);
        if (!snapshot_add_brief(snapshot, start_us, data, (size_t)sqlite3_value_bytes(figures)))
            return FAIL(error, EIO, "a row of app_runs is damaged");
    }
    return r;
}
