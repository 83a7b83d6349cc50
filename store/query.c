#include "store/query.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"
#include "store/samples/tables.h"

/* People guess at names, and bring sqlite3's own commands. */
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
    /* Its times then compare as those of `samples` do. */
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

static int copy_into(sqlite3 *db, const char *path, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *vacuum = db_prepare(db, "VACUUM INTO ?1");
    if (!vacuum)
        return db_failure(db, error);
    sqlite3_bind_text(vacuum, 1, path, -1, SQLITE_STATIC);
    return sqlite3_step(vacuum) == SQLITE_DONE ? 0 : db_failure(db, error);
}

/* The database, its log or its shared memory. */
static bool is_original(sqlite3 *db, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    const char *original = sqlite3_db_filename(db, "main");
    size_t length = strlen(original);
    return real && strncmp(real, original, length) == 0 &&
           (!real[length] || streq(real + length, "-wal") || streq(real + length, "-shm"));
}

int query_backup(sqlite3 *db, const char *path, bool replace, struct error *error)
{
    struct stat about;
    if (lstat(path, &about) == 0) {
        if (is_original(db, path))
            return FAIL(error, EINVAL, "it is the database itself");
        if (!S_ISREG(about.st_mode))
            return FAIL(error, EINVAL, "it is not a regular file");
        if (!replace)
            return FAIL(error, EEXIST, "it exists");
    }
    AUTO_FREE char *partial = xasprintf("%s%s.partial-XXXXXX", *path == '/' ? "" : "./", path);
    AUTO_CLOSE int fd = mkostemp(partial, O_CLOEXEC);
    if (fd < 0)
        return FAIL(error, errno, "%s", strerror(errno));
    int result = copy_into(db, partial, error);
    if (result == 0 && (fchmod(fd, 0640) < 0 || fsync(fd) < 0 || rename(partial, path) < 0))
        result = FAIL(error, errno, "%s", strerror(errno));
    if (result < 0)
        unlink(partial);
    return result;
}
