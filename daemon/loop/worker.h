/* A thread for reads that can block. It starts with its first piece of work. */
#pragma once

#include "daemon/loop/mailbox.h"

struct work {
    void (*run)(struct work *work);  /* on the worker's thread */
    void (*done)(struct work *work); /* then on the event loop's; it may free the work */
    /* The worker's own. */
    struct work *next;
    struct worker *worker;
    struct mailbox_post result;
};

struct worker;

struct worker *worker_new(struct mailbox *mailbox);
void worker_submit(struct worker *worker, struct work *work);

/* Whether all that was submitted is done. For the event loop's thread, like submitting. */
bool worker_idle(const struct worker *worker);

/* Only an idle one can be freed. */
void worker_free(struct worker *worker);
