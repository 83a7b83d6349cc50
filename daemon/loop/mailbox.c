#include "daemon/loop/mailbox.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/eventfd.h>

#include "lib/util/alloc.h"

struct call {
    void (*function)(void *context);
    void *context;
    sem_t done;
};

struct mailbox {
    int fd;
    sd_event_source *source;
    pthread_mutex_t lock;
    struct mailbox_post *first, **last;
    void (*prelude)(void *context);
    void *context;
};

/* One call for each turn of the loop, so that a tick never waits behind a queue. */
static int on_call(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context)
{
    struct mailbox *mailbox = context;
    eventfd_t one;
    if (eventfd_read(fd, &one) < 0)
        return 0;
    pthread_mutex_lock(&mailbox->lock);
    struct mailbox_post *post = mailbox->first;
    mailbox->first = post->next;
    if (!mailbox->first)
        mailbox->last = &mailbox->first;
    pthread_mutex_unlock(&mailbox->lock);
    if (mailbox->prelude)
        mailbox->prelude(mailbox->context);
    post->function(post->context);
    return 0;
}

int mailbox_open(sd_event *event, struct mailbox **opened)
{
    struct mailbox *mailbox = *opened = xcalloc(1, sizeof(*mailbox));
    mailbox->last = &mailbox->first;
    pthread_mutex_init(&mailbox->lock, NULL);
    mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    if (mailbox->fd < 0)
        return -errno;
    return sd_event_add_io(event, &mailbox->source, mailbox->fd, EPOLLIN, on_call, mailbox);
}

void mailbox_set_prelude(struct mailbox *mailbox, void (*prelude)(void *context), void *context)
{
    mailbox->prelude = prelude;
    mailbox->context = context;
}

void mailbox_post(struct mailbox *mailbox, struct mailbox_post *post)
{
    post->next = NULL;
    pthread_mutex_lock(&mailbox->lock);
    *mailbox->last = post;
    mailbox->last = &post->next;
    pthread_mutex_unlock(&mailbox->lock);
    eventfd_write(mailbox->fd, 1);
}

static void make_call(void *context)
{
    struct call *call = context;
    call->function(call->context);
    sem_post(&call->done);
}

void mailbox_call(struct mailbox *mailbox, void (*function)(void *context), void *context)
{
    struct call call = {function, context};
    struct mailbox_post post = {make_call, &call};
    sem_init(&call.done, 0, 0);
    mailbox_post(mailbox, &post);
    TEMP_FAILURE_RETRY(sem_wait(&call.done));
    sem_destroy(&call.done);
}

void mailbox_close(struct mailbox *mailbox)
{
    if (!mailbox)
        return;
    sd_event_source_disable_unref(mailbox->source);
    close_fd(&mailbox->fd);
    pthread_mutex_destroy(&mailbox->lock);
    free(mailbox);
}
