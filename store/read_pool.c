#include "store/read_pool.h"

#include "lib/util/alloc.h"

#define POLL_US 5000
#define BORROW_POLLS 400
#define SUSPEND_POLLS 100
#define IDLE_LIMIT 16

struct read_pool {
    char *path;
    struct file_watch *watch;
    void (*need_files)(void *context);
    void *context;

    pthread_mutex_t mutex;
    bool lending;
    char *refusal;
    size_t lent, n_idle;
    sqlite3 *idle[IDLE_LIMIT];
};

struct read_pool *read_pool_new(const char *path, struct file_watch *watch,
                                void (*need_files)(void *context), void *context)
{
    struct read_pool pool = {xstrdup(path), watch, need_files, context, PTHREAD_MUTEX_INITIALIZER};
    return xmemdup(&pool, 1, sizeof(pool));
}

static void close_idle(struct read_pool *pool, size_t keep)
{
    while (pool->n_idle > keep)
        db_close(pool->idle[--pool->n_idle]);
}

void read_pool_free(struct read_pool *pool)
{
    if (!pool)
        return;
    close_idle(pool, 0);
    free(pool->path);
    free(pool->refusal);
    free(pool);
}

void read_pool_return(struct read_pool *pool, sqlite3 *db, bool keep)
{
    if (db && (!keep || db_end_reading(db) < 0))
        db_close(TAKE(db));
    pthread_mutex_lock(&pool->mutex);
    if (db && pool->lending && pool->n_idle < IDLE_LIMIT)
        pool->idle[pool->n_idle++] = db;
    else
        db_close(db);
    pool->lent--;
    pthread_mutex_unlock(&pool->mutex);
}

void read_pool_trim(struct read_pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    close_idle(pool, 1);
    if (pool->n_idle)
        sqlite3_db_release_memory(pool->idle[0]);
    pthread_mutex_unlock(&pool->mutex);
}

/* Opening reads nothing, so the log is not touched before the file is known to be the writer's. */
static int begin(struct read_pool *pool, sqlite3 **db, struct error *error)
{
    bool is_new = !*db;
    int result = is_new ? db_open(pool->path, SQLITE_OPEN_READONLY, db, error) : 0;
    if (file_watch_check(pool->watch) != FILES_SAME)
        return -EAGAIN;
    if (result >= 0 && is_new)
        result = db_prepare_reader(*db, error);
    if (result < 0)
        return FAIL(error, -result, "cannot read the database %s: %s", pool->path,
                    error ? error->text : "");
    return db_begin_reading(*db, error);
}

/* -EAGAIN where the writer has to act first. */
static int try_borrow(struct read_pool *pool, sqlite3 **out, struct error *error)
{
    pthread_mutex_lock(&pool->mutex);
    int result = pool->lending ? 0 : -EAGAIN;
    if (pool->refusal)
        result = FAIL(error, EBUSY, "cannot read the database %s: %s", pool->path, pool->refusal);
    sqlite3 *db = result == 0 && pool->n_idle ? pool->idle[--pool->n_idle] : NULL;
    pool->lent += result == 0;
    pthread_mutex_unlock(&pool->mutex);
    if (result < 0)
        return result;

    result = begin(pool, &db, error);
    if (result < 0)
        read_pool_return(pool, db, false);
    else
        *out = db;
    return MIN(result, 0);
}

int read_pool_borrow(struct read_pool *pool, sqlite3 **db, struct error *error)
{
    for (int i = 0; i < BORROW_POLLS; i++, usleep(POLL_US)) {
        int result = try_borrow(pool, db, error);
        if (result != -EAGAIN)
            return result;
        pool->need_files(pool->context);
    }
    return FAIL(error, EBUSY, "the database's file is being replaced; try again shortly");
}

bool read_pool_suspend(struct read_pool *pool)
{
    for (int i = 0; i < SUSPEND_POLLS; i++, usleep(POLL_US)) {
        pthread_mutex_lock(&pool->mutex);
        pool->lending = false;
        close_idle(pool, 0);
        size_t lent = pool->lent;
        pthread_mutex_unlock(&pool->mutex);
        if (!lent)
            return true;
    }
    return false;
}

void read_pool_refuse(struct read_pool *pool, const char *reason)
{
    pthread_mutex_lock(&pool->mutex);
    if (!pool->lending)
        replace_string(&pool->refusal, reason);
    pthread_mutex_unlock(&pool->mutex);
}

void read_pool_resume(struct read_pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    pool->lending = true;
    free(TAKE(pool->refusal));
    pthread_mutex_unlock(&pool->mutex);
}
