/* Runs other threads' functions on the event loop, which owns the sampler and the jobs. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/util/base.h"

struct mailbox;

int mailbox_open(sd_event *event, struct mailbox **mailbox);

/* From any other thread; returns when the loop has called `function`. */
void mailbox_call(struct mailbox *mailbox, void (*function)(void *context), void *context);

/* No call may be under way. */
void mailbox_close(struct mailbox *mailbox);
