#include "store/query.h"

#include "lib/util/text.h"
#include "store/samples/tables.h"

/* After an unknown name, or a dot-command of the sqlite3 shell, says how to list the schema. */
static int explain_refusal(sqlite3 *db, const char *sql, struct error *error)
{
    int result = db_failure(db, error);
    if (*sql != '.' && !text_after(error->text, "no such table") &&
        !text_after(error->text, "no such column"))
        return result;
    return FAIL(
        error, -result,
        "%s\n\"SELECT name FROM sqlite_master WHERE type <> 'index'\" lists the tables beside "
        "samples and sample_totals, and \"PRAGMA table_info(runs)\" the columns of one.",
        error->text);
}

int query_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **statement, struct error *error)
{
    /* ATTACH and VACUUM INTO could write to other files. */
    sqlite3_limit(db, SQLITE_LIMIT_ATTACHED, 0);
    sqlite3_stmt *second = NULL;
    const char *rest;
    /* This shadows minute_samples, so that its `time` compares as an instant and not as text. */
    static const char view[] =
        "CREATE TEMP VIEW IF NOT EXISTS minute_samples AS SELECT time COLLATE rfc3339 AS time,"
        " cpu, job_id, event, value FROM main.minute_samples";
    if (tables_register(db) || sqlite3_exec(db, view, NULL, NULL, NULL))
        return db_failure(db, error);
    if (sqlite3_prepare_v2(db, sql, -1, statement, &rest))
        return explain_refusal(db, sql, error);
    if (!*statement)
        return FAIL(error, EINVAL, "the query is empty");
    if (sqlite3_prepare_v2(db, rest, -1, &second, NULL) || second)
        return FAIL(error, EINVAL, "give one statement at a time");
    if (!sqlite3_stmt_readonly(*statement))
        return FAIL(error, EROFS, "that statement would write, and this command is read-only");
    return 0;
}
