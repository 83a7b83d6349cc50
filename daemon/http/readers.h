/* Shares out the read-only database connections among requests, with time limits. For any thread.
 */
#pragma once

#include "daemon/caller.h"
#include "store/read_pool.h"

struct readers;
struct reader;

struct reader_limits {
    int64_t wait_ns;            /* for a turn */
    int64_t user_ns, reader_ns; /* for all the queries of one request */
};

struct readers *readers_new(struct read_pool *connections, const struct reader_limits *limits);

/* Fails every query, now and later, so that the requests in hand end soon. */
void readers_stop(struct readers *readers);
void readers_free(struct readers *readers);

/* Lends a connection, in a transaction and with the caller's time limit, after waiting a while for
 * a turn. Some connections are kept from ordinary users, and some from all but an admin who is
 * `changing` something, as a hook is. Fails with -EDQUOT, -EBUSY or as the database does. */
int readers_borrow(struct readers *readers, const struct caller *caller, bool changing,
                   struct reader **reader, struct error *error);
sqlite3 *reader_db(const struct reader *reader);

/* Closes its connection. One that was opened while the disk was read-only keeps the whole process
 * from writing, because SQLite shares the log's index between connections. */
void reader_disconnect(struct reader *reader);

/* NULL is allowed. */
void reader_return(struct reader *reader);
