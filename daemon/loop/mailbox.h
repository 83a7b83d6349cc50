/* Runs other threads' functions on the event loop, which owns the sampler and the jobs. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/util/base.h"

struct mailbox;

struct mailbox_post {
    void (*function)(void *context);
    void *context;
    struct mailbox_post *next;
};

int mailbox_open(sd_event *event, struct mailbox **mailbox);

/* Has the loop call this before each of the others' functions. */
void mailbox_set_prelude(struct mailbox *mailbox, void (*prelude)(void *context), void *context);

/* From any other thread; returns when the loop has called `function`. */
void mailbox_call(struct mailbox *mailbox, void (*function)(void *context), void *context);

/* The same, but returns at once. The caller keeps `post` until its function is called. */
void mailbox_post(struct mailbox *mailbox, struct mailbox_post *post);

/* No call may be under way. */
void mailbox_close(struct mailbox *mailbox);
