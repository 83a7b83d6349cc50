#include "daemon/http/request_threads.h"

#include <pthread.h>
#include <sys/queue.h>

#include "lib/util/alloc.h"
#include "lib/util/clock.h"

#define STACK_BYTES ((size_t)512 << 10)

/* A thread waits this long for further work, since starting one costs more than most answers. */
#define LINGER_NS (200 * NS_PER_MS)

struct call {
    struct MHD_Connection *connection;
    void (*work)(void *context);
    void *context;
};

struct thread {
    struct request_threads *threads;
    struct call call; /* without a connection while it has none */
    pthread_cond_t called;
    LIST_ENTRY(thread) idle;
};

struct request_threads {
    pthread_attr_t attributes;
    pthread_mutex_t lock;
    pthread_cond_t done;
    LIST_HEAD(, thread) idle; /* the last to finish comes first, so that the others can end */
    size_t running;
    bool stopped;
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

/* With the lock held. False if no call came. */
static bool await_call(struct thread *thread)
{
    struct request_threads *threads = thread->threads;
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + LINGER_NS;
    struct timespec deadline = {deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};
    thread->call = (struct call){0};
    LIST_INSERT_HEAD(&threads->idle, thread, idle);
    while (!thread->call.connection && !threads->stopped &&
           pthread_cond_clockwait(&thread->called, &threads->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    if (!thread->call.connection)
        LIST_REMOVE(thread, idle);
    return thread->call.connection;
}

static void *run(void *context)
{
    struct thread *thread = context;
    struct request_threads *threads = thread->threads;
    for (;;) {
        thread->call.work(thread->call.context);
        /* The lock also ensures that the connection has been suspended before it is resumed. */
        pthread_mutex_lock(&threads->lock);
        MHD_resume_connection(thread->call.connection);
        if (!await_call(thread))
            break;
        pthread_mutex_unlock(&threads->lock);
    }
    pthread_cond_destroy(&thread->called);
    free(thread);
    threads->running--;
    pthread_cond_signal(&threads->done);
    pthread_mutex_unlock(&threads->lock);
    return NULL;
}

/* With the lock held. */
static bool hand_over(struct request_threads *threads, struct call call)
{
    struct thread *thread = LIST_FIRST(&threads->idle);
    if (thread) {
        LIST_REMOVE(thread, idle);
        thread->call = call;
        pthread_cond_signal(&thread->called);
        return true;
    }
    thread = xcalloc(1, sizeof(*thread));
    *thread = (struct thread){threads, call, PTHREAD_COND_INITIALIZER};
    if (pthread_create(&(pthread_t){0}, &threads->attributes, run, thread) != 0) {
        free(thread);
        return false;
    }
    threads->running++;
    return true;
}

bool request_threads_run(struct request_threads *threads, struct MHD_Connection *connection,
                         void (*work)(void *context), void *context)
{
    pthread_mutex_lock(&threads->lock);
    bool started =
        !threads->stopped && hand_over(threads, (struct call){connection, work, context});
    if (started)
        MHD_suspend_connection(connection);
    pthread_mutex_unlock(&threads->lock);
    return started;
}

void request_threads_stop(struct request_threads *threads)
{
    pthread_mutex_lock(&threads->lock);
    threads->stopped = true;
    for (struct thread *thread = LIST_FIRST(&threads->idle); thread;
         thread = LIST_NEXT(thread, idle))
        pthread_cond_signal(&thread->called);
    while (threads->running)
        pthread_cond_wait(&threads->done, &threads->lock);
    pthread_mutex_unlock(&threads->lock);
}
