/* The read-only connections of the process that writes the database. All of them must come from
 * here: SQLite shares one index of the log among a process's connections, so one that opens a
 * replaced file before the writer has let go of the old one crashes the process. */
#pragma once

#include "store/db.h"
#include "store/file_watch.h"

struct read_pool;

/* For any thread. Lends a connection in a read transaction. Waits a moment while the writer changes
 * files, and then fails with -EBUSY; or fails as the database does. */
int read_pool_borrow(struct read_pool *pool, sqlite3 **db, struct error *error);

/* With `keep` false the connection is closed. One that was opened while the disk was read-only
 * keeps the whole process from writing. */
void read_pool_return(struct read_pool *pool, sqlite3 *db, bool keep);

/* For a connection that is needed now and then: closes `db`, if there is one, at the scope's end.
 */
struct borrowed {
    struct read_pool *pool;
    sqlite3 *db;
};

static inline void borrowed_release(struct borrowed *borrowed)
{
    if (borrowed->db)
        read_pool_return(borrowed->pool, borrowed->db, false);
}
#define AUTO_BORROWED __attribute__((cleanup(borrowed_release)))

/* The rest is for the writer. */

/* Starts suspended. A borrower calls `need_files` to have the writer follow a change of files. */
struct read_pool *read_pool_new(const char *path, struct file_watch *watch,
                                void (*need_files)(void *context), void *context);
void read_pool_free(struct read_pool *pool);

/* Frees what idle connections hold. Opening one costs more than most answers, so that is done now
 * and then, and not as each comes back. */
void read_pool_trim(struct read_pool *pool);

/* Stops lending and closes the connections. False if some are still lent after a short wait. */
bool read_pool_suspend(struct read_pool *pool);

/* While it is suspended, borrowers fail at once with this reason. */
void read_pool_refuse(struct read_pool *pool, const char *reason);
void read_pool_resume(struct read_pool *pool);
