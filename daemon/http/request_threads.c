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

struct request_thread {
    struct request_threads *request_threads;
    struct MHD_Connection *connection;
    void (*work)(void *context);
    void *context;
};

struct request_threads *request_threads_new(void)
{
    struct request_threads *request_threads = xcalloc(1, sizeof(*request_threads));
    pthread_attr_init(&request_threads->attributes);
    pthread_attr_setdetachstate(&request_threads->attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&request_threads->attributes, STACK_BYTES);
    pthread_mutex_init(&request_threads->lock, NULL);
    pthread_cond_init(&request_threads->done, NULL);
    return request_threads;
}

void request_threads_free(struct request_threads *request_threads)
{
    if (!request_threads)
        return;
    pthread_attr_destroy(&request_threads->attributes);
    pthread_mutex_destroy(&request_threads->lock);
    pthread_cond_destroy(&request_threads->done);
    free(request_threads);
}

static void *run(void *context)
{
    struct request_thread request_thread = *(struct request_thread *)context;
    free(context);
    request_thread.work(request_thread.context);

    /* The lock also keeps this from coming before the suspension. */
    pthread_mutex_lock(&request_thread.request_threads->lock);
    MHD_resume_connection(request_thread.connection);
    request_thread.request_threads->running--;
    pthread_cond_signal(&request_thread.request_threads->done);
    pthread_mutex_unlock(&request_thread.request_threads->lock);
    return NULL;
}

bool request_threads_run(struct request_threads *request_threads, struct MHD_Connection *connection,
                         void (*work)(void *context), void *context)
{
    struct request_thread *request_thread = xcalloc(1, sizeof(*request_thread));
    *request_thread = (struct request_thread){request_threads, connection, work, context};
    pthread_t thread;
    pthread_mutex_lock(&request_threads->lock);
    bool started = !request_threads->stopped &&
                   pthread_create(&thread, &request_threads->attributes, run, request_thread) == 0;
    if (started) {
        request_threads->running++;
        MHD_suspend_connection(connection);
    } else {
        free(request_thread);
    }
    pthread_mutex_unlock(&request_threads->lock);
    return started;
}

void request_threads_stop(struct request_threads *request_threads)
{
    pthread_mutex_lock(&request_threads->lock);
    request_threads->stopped = true;
    while (request_threads->running)
        pthread_cond_wait(&request_threads->done, &request_threads->lock);
    pthread_mutex_unlock(&request_threads->lock);
}
