#include "daemon/http/request_threads.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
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
    struct call call; /* one without a connection ends the thread */
    sem_t called;
    bool is_idle;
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

/* False, with the thread no longer among the idle, if no call came. */
static bool await_call(struct thread *thread)
{
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + LINGER_NS;
    struct timespec deadline = {deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};
    if (sem_clockwait(&thread->called, CLOCK_MONOTONIC, &deadline) == 0)
        return thread->call.connection;
    pthread_mutex_lock(&thread->threads->lock);
    bool taken = !thread->is_idle;
    if (!taken)
        LIST_REMOVE(thread, idle);
    pthread_mutex_unlock(&thread->threads->lock);
    if (taken)
        TEMP_FAILURE_RETRY(sem_wait(&thread->called));
    return taken && thread->call.connection;
}

static void *run(void *context)
{
    struct thread *thread = context;
    struct request_threads *threads = thread->threads;
    for (bool wanted = true; wanted && await_call(thread);) {
        struct call call = thread->call;
        call.work(call.context);
        pthread_mutex_lock(&threads->lock);
        wanted = thread->is_idle = !threads->stopped;
        if (wanted)
            LIST_INSERT_HEAD(&threads->idle, thread, idle);
        pthread_mutex_unlock(&threads->lock);
        MHD_resume_connection(call.connection);
    }
    sem_destroy(&thread->called);
    free(thread);
    pthread_mutex_lock(&threads->lock);
    threads->running--;
    pthread_cond_signal(&threads->done);
    pthread_mutex_unlock(&threads->lock);
    return NULL;
}

/* These two need the lock, and give a thread that waits for give_call(); or NULL. */
static struct thread *take_idle(struct request_threads *threads)
{
    struct thread *thread = LIST_FIRST(&threads->idle);
    if (thread) {
        LIST_REMOVE(thread, idle);
        thread->is_idle = false;
    }
    return thread;
}

static struct thread *start_thread(struct request_threads *threads)
{
    struct thread *thread = xcalloc(1, sizeof(*thread));
    thread->threads = threads;
    sem_init(&thread->called, 0, 0);
    if (pthread_create(&(pthread_t){0}, &threads->attributes, run, thread) != 0) {
        free(thread);
        return NULL;
    }
    threads->running++;
    return thread;
}

static void give_call(struct thread *thread, struct call call)
{
    thread->call = call;
    sem_post(&thread->called);
}

bool request_threads_run(struct request_threads *threads, struct MHD_Connection *connection,
                         void (*work)(void *context), void *context)
{
    pthread_mutex_lock(&threads->lock);
    struct thread *thread = take_idle(threads);
    if (!thread && !threads->stopped)
        thread = start_thread(threads);
    pthread_mutex_unlock(&threads->lock);
    if (!thread)
        return false;
    MHD_suspend_connection(connection);
    give_call(thread, (struct call){connection, work, context});
    return true;
}

void request_threads_stop(struct request_threads *threads)
{
    pthread_mutex_lock(&threads->lock);
    threads->stopped = true;
    for (struct thread *thread; (thread = take_idle(threads));)
        give_call(thread, (struct call){0});
    while (threads->running)
        pthread_cond_wait(&threads->done, &threads->lock);
    pthread_mutex_unlock(&threads->lock);
}
