#include "daemon/http/request_threads.h"

#include <pthread.h>

#include "lib/util/alloc.h"

#define STACK_BYTES ((size_t)512 << 10)

struct errands {
    pthread_attr_t attributes;
    pthread_mutex_t lock;
    pthread_cond_t done;
    size_t running;
    bool stopped;
};

struct errand {
    struct errands *errands;
    struct MHD_Connection *connection;
    void (*work)(void *context);
    void *context;
};

struct errands *errands_new(void)
{
    struct errands *errands = xcalloc(1, sizeof(*errands));
    pthread_attr_init(&errands->attributes);
    pthread_attr_setdetachstate(&errands->attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&errands->attributes, STACK_BYTES);
    pthread_mutex_init(&errands->lock, NULL);
    pthread_cond_init(&errands->done, NULL);
    return errands;
}

void errands_free(struct errands *errands)
{
    if (!errands)
        return;
    pthread_attr_destroy(&errands->attributes);
    pthread_mutex_destroy(&errands->lock);
    pthread_cond_destroy(&errands->done);
    free(errands);
}

static void *run(void *context)
{
    struct errand errand = *(struct errand *)context;
    free(context);
    errand.work(errand.context);

    /* The lock also keeps this from coming before the suspension. */
    pthread_mutex_lock(&errand.errands->lock);
    MHD_resume_connection(errand.connection);
    errand.errands->running--;
    pthread_cond_signal(&errand.errands->done);
    pthread_mutex_unlock(&errand.errands->lock);
    return NULL;
}

bool errands_run(struct errands *errands, struct MHD_Connection *connection,
                 void (*work)(void *context), void *context)
{
    struct errand *errand = xcalloc(1, sizeof(*errand));
    *errand = (struct errand){errands, connection, work, context};
    pthread_t thread;
    pthread_mutex_lock(&errands->lock);
    bool started =
        !errands->stopped && pthread_create(&thread, &errands->attributes, run, errand) == 0;
    if (started) {
        errands->running++;
        MHD_suspend_connection(connection);
    } else {
        free(errand);
    }
    pthread_mutex_unlock(&errands->lock);
    return started;
}

void errands_stop(struct errands *errands)
{
    pthread_mutex_lock(&errands->lock);
    errands->stopped = true;
    while (errands->running)
        pthread_cond_wait(&errands->done, &errands->lock);
    pthread_mutex_unlock(&errands->lock);
}
