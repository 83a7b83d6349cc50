#include "store/db.h"

#include <pthread.h>

#include "lib/util/alloc.h"
#include "lib/util/embedded.h"

#define FIRST_RELEASED_VERSION 2

extern const struct embedded migrations[];

static int latest_version(void)
{
    int count = 0;
    while (migrations[count].name)
        count++;
    return count;
}

int db_version(sqlite3 *db, struct error *error)
{
    int64_t id = 0, version = 0, objects = 0;
    int result = db_integers(db, "PRAGMA application_id", &id, 1, error);
    if (result >= 0)
        result = db_integers(db, "PRAGMA user_version", &version, 1, error);
    if (result >= 0 && id != APPLICATION_ID)
        result = db_integers(db, "SELECT count(*) FROM sqlite_master", &objects, 1, error);
    if (result < 0)
        return result;
    if (id != APPLICATION_ID ? id || version || objects : version < 0)
        return FAIL(error, EMEDIUMTYPE, "it is another program's SQLite file; name another path");
    if (version > latest_version())
        return FAIL(error, EPROTO,
                    "it is from a newer version of coretally (schema %lld; this one knows %d); "
                    "upgrade coretally, or name another path",
                    (long long)version, latest_version());
    return (int)version;
}

int db_migrate(sqlite3 *db, struct error *error)
{
    int version = db_version(db, error);
    if (version < 0 || version == latest_version())
        return MIN(version, 0);

    int result = db_script(db, "BEGIN IMMEDIATE", error);
    for (; result == 0 && migrations[version].name; version++)
        result = db_script(db, migrations[version].data, error);
    AUTO_FREE char *finish = xasprintf(
        "PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT", APPLICATION_ID, version);
    if (result == 0)
        result = db_script(db, finish, error);
    if (result < 0)
        db_script(db, "ROLLBACK", NULL);
    return result;
}

static void configure(void)
{
    /* The statistics take a lock at each allocation, and nothing reads them. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

int db_open(const char *path, int mode, sqlite3 **db, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure);
    return sqlite3_open_v2(path, db, mode | SQLITE_OPEN_NOMUTEX, NULL) ? db_failure(*db, error) : 0;
}

static int prepare_reader(sqlite3 *db, int oldest, struct error *error)
{
    sqlite3_busy_timeout(db, 1000);
    int result = db_version(db, error);
    if (result >= 0 && result < oldest)
        return FAIL(error, ENODATA, "it is %s; start coretallyd on it once",
                    result ? "from an older version" : "empty");
    return result < 0 ? result : db_script(db, "PRAGMA cache_size = -384", error);
}

int db_prepare_reader(sqlite3 *db, struct error *error)
{
    return prepare_reader(db, latest_version(), error);
}

int db_open_reader(const char *path, sqlite3 **out, struct error *error)
{
    AUTO(db_close) sqlite3 *db = NULL;
    if (access(path, R_OK) < 0)
        return FAIL(error, errno, "cannot read the database %s: %s", path, strerror(errno));
    int result = db_open(path, SQLITE_OPEN_READONLY, &db, error);
    if (result == 0)
        result = prepare_reader(db, FIRST_RELEASED_VERSION, error);
    if (result < 0)
        return FAIL(error, -result, "cannot read the database %s: %s", path,
                    error ? error->text : "");
    *out = TAKE(db);
    return 0;
}

void db_close(sqlite3 *db)
{
    for (sqlite3_stmt *statement; db && (statement = sqlite3_next_stmt(db, NULL));)
        sqlite3_finalize(statement);
    sqlite3_close(db);
}

sqlite3_stmt *db_prepare(sqlite3 *db, const char *sql)
{
    /* The connection's own list of statements is the cache. */
    sqlite3_stmt *statement = NULL;
    while ((statement = sqlite3_next_stmt(db, statement)))
        if (streq(sqlite3_sql(statement), sql) && !sqlite3_stmt_busy(statement))
            return statement;
    sqlite3_prepare_v3(db, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL);
    return statement;
}

void db_reset(sqlite3_stmt *statement)
{
    if (!statement)
        return;
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
}

int db_script(sqlite3 *db, const char *sql, struct error *error)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) ? db_failure(db, error) : 0;
}

int db_integers(sqlite3 *db, const char *sql, int64_t *values, int count, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement = db_prepare(db, sql);
    if (!statement)
        return db_failure(db, error);
    for (int i = 0; i < count && i < sqlite3_bind_parameter_count(statement); i++)
        sqlite3_bind_int64(statement, i + 1, values[i]);
    int step = sqlite3_step(statement);
    if (step != SQLITE_ROW)
        return step == SQLITE_DONE ? 0 : db_failure(db, error);
    for (int i = 0; i < count && i < sqlite3_column_count(statement); i++)
        values[i] = sqlite3_column_int64(statement, i);
    return 1;
}

int db_begin_reading(sqlite3 *db, struct error *error)
{
    return db_integers(db, "BEGIN", NULL, 0, error);
}

int db_end_reading(sqlite3 *db)
{
    return db_integers(db, "ROLLBACK", NULL, 0, NULL);
}

int db_get_size(sqlite3 *db, struct db_size *size, struct error *error)
{
    static const char *const pragmas[] = {"PRAGMA page_size", "PRAGMA page_count",
                                          "PRAGMA freelist_count"};
    int64_t values[ARRAY_LEN(pragmas)] = {0};
    int result = 0;
    for (size_t i = 0; i < ARRAY_LEN(pragmas) && result >= 0; i++)
        result = db_integers(db, pragmas[i], &values[i], 1, error);
    *size = (struct db_size){values[0] * values[1], values[0] * values[2]};
    return MIN(result, 0);
}

int db_shrink_step(sqlite3 *db, int pages, struct error *error)
{
    AUTO_FREE char *vacuum = xasprintf("PRAGMA incremental_vacuum(%d)", pages);
    struct db_size before, after;
    int result;
    if ((result = db_get_size(db, &before, error)) < 0 ||
        (result = db_script(db, vacuum, error)) < 0 ||
        (result = db_get_size(db, &after, error)) < 0)
        return result;
    return after.bytes < before.bytes;
}

int db_get_document(sqlite3 *db, const char *name, char **text, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *select =
        db_prepare(db, "SELECT text FROM documents WHERE name = ?1");
    if (!select)
        return db_failure(db, error);
    sqlite3_bind_text(select, 1, name, -1, SQLITE_STATIC);
    int step = sqlite3_step(select);
    if (step == SQLITE_DONE)
        return FAIL(error, ENOENT, "no %s is stored", name);
    if (step != SQLITE_ROW)
        return db_failure(db, error);
    *text = xstrdup((const char *)sqlite3_column_text(select, 0));
    return 0;
}
