/* Connections to the database, and their prepared statements. */
#pragma once

#include <sqlite3.h>

#include "lib/util/error.h"

#define APPLICATION_ID 0x43546c79 /* "CTly" */

/* A bare connection in that SQLITE_OPEN_ mode, for one thread at a time. Close it after a failure
 * too. */
int db_open(const char *path, int mode, sqlite3 **db, struct error *error);

/* A read-only connection with a small cache, for a process without the writer: the daemon has
 * read_pool_borrow(). Takes an older release's file as it is, and refuses a newer one's. */
int db_open_reader(const char *path, sqlite3 **db, struct error *error);

/* Makes such a connection of one from db_open(), to a database of this version alone. */
int db_prepare_reader(sqlite3 *db, struct error *error);

/* How many migrations the database has had; 0 for an empty one. -EPROTO for one from a newer
 * version, -EMEDIUMTYPE for another program's. */
int db_version(sqlite3 *db, struct error *error);

/* Brings an empty or older database up to date, in one transaction. */
int db_migrate(sqlite3 *db, struct error *error);

/* Closes any connection from this folder, with its statements; NULL is allowed. */
void db_close(sqlite3 *db);
DEFINE_AUTO(sqlite3 *, db_close)

/* The statement for `sql`, prepared once for each connection; NULL on failure. Hold it in an
 * AUTO_STATEMENT variable, which resets it. */
sqlite3_stmt *db_prepare(sqlite3 *db, const char *sql);
void db_reset(sqlite3_stmt *statement);
DEFINE_AUTO(sqlite3_stmt *, db_reset)
#define AUTO_STATEMENT AUTO(db_reset)

/* The connection's last failure as a negative errno and a reason: -EBUSY, -ENOSPC, -EROFS,
 * -EUCLEAN (corrupt), -ETIMEDOUT (interrupted), -EINVAL (a value that it will never take) or
 * -EIO. */
int db_failure(sqlite3 *db, struct error *error);

/* Between these two, a reader's queries all see the database as the first of them did. */
int db_begin_reading(sqlite3 *db, struct error *error);
int db_end_reading(sqlite3 *db);

/* Runs a script, without keeping its statements. */
int db_script(sqlite3 *db, const char *sql, struct error *error);

/* Runs one statement as far as its first row. `values` holds the `count` integers that go in as
 * ?1, ?2 and so on, or come out as that row's columns (NULL as 0), or both. Returns 1 if there was
 * a row and 0 if not. */
int db_integers(sqlite3 *db, const char *sql, int64_t *values, int count, struct error *error);

struct db_size {
    int64_t bytes;      /* of all its pages */
    int64_t free_bytes; /* of those that hold nothing */
};
int db_get_size(sqlite3 *db, struct db_size *size, struct error *error);

/* Gives up to that many free pages back to the file system; 1 if there were any. */
#define SHRINK_STEP_PAGES 256
int db_shrink_step(sqlite3 *db, int pages, struct error *error);

/* A text stored by writer_put_document(), which the caller frees; -ENOENT if there is none. */
int db_get_document(sqlite3 *db, const char *name, char **text, struct error *error);
