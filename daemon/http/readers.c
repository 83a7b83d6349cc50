#include "daemon/http/readers.h"

#include <pthread.h>
#include <stdatomic.h>

#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* A caller of each kind gets a connection only while fewer than this many are in use in all, which
 * leaves some free for the more privileged. */
enum { LENT_FOR_USERS = 3, LENT_FOR_READERS = 6, LENT_FOR_HOOKS = 10 };
#define LENT_TO_ONE 2 /* user or reader */
#define STEPS_BETWEEN_CHECKS 500

struct reader {
    struct readers *pool;
    sqlite3 *db; /* or NULL */
    bool lent;
    int64_t uid;
    int64_t deadline_ns;
};

struct readers {
    struct read_pool *connections;
    struct reader_limits limits;
    pthread_mutex_t lock;
    pthread_cond_t returned;
    atomic_bool stopping;
    size_t lent;
    struct reader all[LENT_FOR_HOOKS];
};

struct readers *readers_new(struct read_pool *connections, const struct reader_limits *limits)
{
    struct readers *readers = xcalloc(1, sizeof(*readers));
    readers->connections = connections;
    readers->limits = *limits;
    pthread_mutex_init(&readers->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&readers->returned, &monotonic);
    pthread_condattr_destroy(&monotonic);
    return readers;
}

void readers_stop(struct readers *readers)
{
    readers->stopping = true;
}

void readers_free(struct readers *readers)
{
    if (!readers)
        return;
    pthread_cond_destroy(&readers->returned);
    pthread_mutex_destroy(&readers->lock);
    free(readers);
}

static int is_overdue(void *context)
{
    const struct reader *reader = context;
    return reader->pool->stopping || clock_ns(CLOCK_MONOTONIC_COARSE) > reader->deadline_ns;
}

static int check_turn(const struct readers *readers, const struct caller *caller, bool changing)
{
    size_t own = 0;
    for (size_t i = 0; i < ARRAY_LEN(readers->all); i++)
        own += readers->all[i].lent && readers->all[i].uid == caller->uid;
    if (!caller->admin && own >= LENT_TO_ONE)
        return -EDQUOT;
    size_t limit = caller->admin && changing ? LENT_FOR_HOOKS
                   : caller->reader          ? LENT_FOR_READERS
                                             : LENT_FOR_USERS;
    return readers->lent < limit ? 0 : -EBUSY;
}

static int take_turn(struct readers *readers, const struct caller *caller, bool changing,
                     struct reader **reader)
{
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC_COARSE) + readers->limits.wait_ns;
    struct timespec deadline = {deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};

    pthread_mutex_lock(&readers->lock);
    int result;
    while ((result = check_turn(readers, caller, changing)) < 0)
        if (pthread_cond_timedwait(&readers->returned, &readers->lock, &deadline) != 0)
            break;
    if (result == 0) {
        struct reader *vacant = readers->all;
        while (vacant->lent)
            vacant++;
        vacant->pool = readers;
        vacant->lent = true;
        vacant->uid = caller->uid;
        readers->lent++;
        *reader = vacant;
    }
    pthread_mutex_unlock(&readers->lock);
    return result;
}

int readers_borrow(struct readers *readers, const struct caller *caller, bool changing,
                   struct reader **reader, struct error *error)
{
    struct reader *lent = NULL;
    int result = take_turn(readers, caller, changing, &lent);
    if (result == -EDQUOT)
        return FAIL(error, EDQUOT, "you have %d slow queries running; wait for them to end",
                    LENT_TO_ONE);
    if (!lent)
        return FAIL(error, EBUSY, "the database is busy with other queries; try again shortly");

    lent->deadline_ns = clock_ns(CLOCK_MONOTONIC_COARSE) +
                        (caller->reader ? readers->limits.reader_ns : readers->limits.user_ns);
    result = read_pool_borrow(readers->connections, &lent->db, error);
    if (result < 0) {
        reader_return(lent);
        return result;
    }
    sqlite3_progress_handler(lent->db, STEPS_BETWEEN_CHECKS, is_overdue, lent);
    *reader = lent;
    return 0;
}

sqlite3 *reader_db(const struct reader *reader)
{
    return reader->db;
}

static void return_connection(struct reader *reader, bool keep)
{
    if (!reader->db)
        return;
    sqlite3_progress_handler(reader->db, 0, NULL, NULL);
    read_pool_return(reader->pool->connections, TAKE(reader->db), keep);
}

void reader_disconnect(struct reader *reader)
{
    return_connection(reader, false);
}

void reader_return(struct reader *reader)
{
    if (!reader)
        return;
    return_connection(reader, true);
    struct readers *readers = reader->pool;
    pthread_mutex_lock(&readers->lock);
    reader->lent = false;
    readers->lent--;
    pthread_cond_broadcast(&readers->returned);
    pthread_mutex_unlock(&readers->lock);
}
