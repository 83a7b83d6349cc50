/* Apart from db.c because the loadable extension needs it too. */
#include "store/sqlite.h"

#include "store/db.h"

/* After a failed commit, sqlite3_system_errno() lacks the errno of the write to the -wal file. */
static int system_cause(sqlite3 *db)
{
    int cause = 0;
    sqlite3_file *log = NULL;
    if (sqlite3_extended_errcode(db) == SQLITE_IOERR_WRITE)
        sqlite3_file_control(db, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    if (log && log->pMethods)
        log->pMethods->xFileControl(log, SQLITE_FCNTL_LAST_ERRNO, &cause);
    return cause ? cause : sqlite3_system_errno(db);
}

int db_failure(sqlite3 *db, struct error *error)
{
    const char *text = sqlite3_errmsg(db);
    switch (sqlite3_errcode(db) & 0xff) {
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
        return FAIL(error, EBUSY, "the database is locked by another program");
    case SQLITE_FULL:
        return FAIL(error, ENOSPC, "the disk is full");
    case SQLITE_READONLY:
        return FAIL(error, EROFS, "the database is read-only");
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return FAIL(error, EUCLEAN, "the database is corrupt (%s)", text);
    case SQLITE_INTERRUPT:
        return FAIL(error, ETIMEDOUT, "the query took too long");
    case SQLITE_CONSTRAINT:
    case SQLITE_MISMATCH:
    case SQLITE_TOOBIG:
        return FAIL(error, EINVAL, "%s", text);
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        break;
    default:
        return FAIL(error, EIO, "%s", text);
    }
    int cause = system_cause(db);
    if (cause == ENOSPC || cause == EDQUOT)
        return FAIL(error, ENOSPC, "the disk is full (%s)", strerror(cause));
    if (cause == EROFS)
        return FAIL(error, EROFS, "the disk is read-only");
    return FAIL(error, EIO, "%s%s%s", text, cause ? ": " : "", cause ? strerror(cause) : "");
}
