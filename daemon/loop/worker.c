#include "daemon/loop/worker.h"

#include <pthread.h>

#include "lib/util/alloc.h"

struct worker {
    struct mailbox *mailbox;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct work *first, **last;
    size_t pending;
    bool started, stopping;
};

struct worker *worker_new(struct mailbox *mailbox)
{
    struct worker *worker = xcalloc(1, sizeof(*worker));
    worker->mailbox = mailbox;
    worker->last = &worker->first;
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->wake, NULL);
    return worker;
}

static struct work *next_work(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    while (!worker->first && !worker->stopping)
        pthread_cond_wait(&worker->wake, &worker->lock);
    struct work *work = worker->first;
    if (work && !(worker->first = work->next))
        worker->last = &worker->first;
    pthread_mutex_unlock(&worker->lock);
    return work;
}

static void hand_back(void *context)
{
    struct work *work = context;
    work->worker->pending--;
    work->done(work);
}

static void *work_on(void *context)
{
    struct worker *worker = context;
    for (struct work *work; (work = next_work(worker));) {
        work->run(work);
        work->result = (struct mailbox_post){hand_back, work};
        mailbox_post(worker->mailbox, &work->result);
    }
    return NULL;
}

void worker_submit(struct worker *worker, struct work *work)
{
    work->next = NULL;
    work->worker = worker;
    worker->pending++;
    pthread_mutex_lock(&worker->lock);
    *worker->last = work;
    worker->last = &work->next;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->wake);
    if (!worker->started)
        worker->started = pthread_create(&worker->thread, NULL, work_on, worker) == 0;
}

bool worker_idle(const struct worker *worker)
{
    return !worker || !worker->pending;
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->wake);
    if (worker->started)
        pthread_join(worker->thread, NULL);
    pthread_mutex_destroy(&worker->lock);
    pthread_cond_destroy(&worker->wake);
    free(worker);
}
