#include "daemon/http/request_threads.h"

#include <pthread.h>

#include "lib/util/alloc.h"

#define STACK_BYTES ((size_t)512 << 10)

struct request_threads {
    pthread_attr_t attributes;
    pthread_mutex_t lock;
    pthread_cond_t done;
    size_t running;
    bool stopped;
};

struct call {
    struct request_threads *threads;
    struct MHD_Connection *connection;
    void (*work)(void *context);
    void *context;
};

struct request_threads *request_threads_new(void)
{
    struct request_threads *threads = xcalloc(1, sizeof(*threads));
    pthread_attr_init(&threads->attributes);
    pthread_attr_setdetachstate(&threads->attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&threads->attributes, STACK_BYTES);
    pthread_mutex_init(&threads->lock, NULL);
    pthread_cond_init(&threads->done, NULL);
    return threads;
}

void request_threads_free(struct request_threads *threads)
{
    if (!threads)
        return;
    pthread_attr_destroy(&threads->attributes);
    pthread_mutex_destroy(&threads->lock);
    pthread_cond_destroy(&threads->done);
    free(threads);
}

static void *run(void *context)
{
    struct call call = *(struct call *)context;
    free(context);
    call.work(call.context);

    /* The lock also ensures that the connection has been suspended before it is resumed. */
    pthread_mutex_lock(&call.threads->lock);
    MHD_resume_connection(call.connection);
    call.threads->running--;
    pthread_cond_signal(&call.threads->done);
    pthread_mutex_unlock(&call.threads->lock);
    return NULL;
}

bool request_threads_run(struct request_threads *threads, struct MHD_Connection *connection,
                         void (*work)(void *context), void *context)
{
    struct call *call = xcalloc(1, sizeof(*call));
    *call = (struct call){threads, connection, work, context};
    pthread_t thread;
    pthread_mutex_lock(&threads->lock);
    bool started =
        !threads->stopped && pthread_create(&thread, &threads->attributes, run, call) == 0;
    if (started) {
        threads->running++;
        MHD_suspend_connection(connection);
    } else {
        free(call);
    }
    pthread_mutex_unlock(&threads->lock);
    return started;
}

void request_threads_stop(struct request_threads *threads)
{
    pthread_mutex_lock(&threads->lock);
    threads->stopped = true;
    while (threads->running)
        pthread_cond_wait(&threads->done, &threads->lock);
    pthread_mutex_unlock(&threads->lock);
}
