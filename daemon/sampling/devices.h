/* Reads the sources that may block, each on a thread of its own, so that one that hangs in its
 * driver holds up no other. */
#pragma once

#include "collectors/gpu/gpu.h"
#include "daemon/loop/mailbox.h"
#include "daemon/sampling/sampler.h"

struct devices;

/* These are called on the event loop's thread. */
struct device_listeners {
    void (*on_gpus)(void *context, const struct gpu_readings *gpus); /* each new set */
    void (*on_totals)(void *context); /* a read may have settled an account */
    /* A driver has come that only a new sampler can use. The call must not replace it itself. */
    void (*on_driver)(void *context);
    enum gpu_hold (*gpu_hold)(void *context);
    void *context;
};

struct devices *devices_open(struct mailbox *mailbox, struct sampler *sampler,
                             const struct device_listeners *listeners);

/* Only when idle. */
void devices_close(struct devices *devices);
bool devices_idle(const struct devices *devices);

/* Starts the reads that are due. Their results go to that sampler, so call this whenever the
 * sampler is replaced. */
void devices_poll(struct devices *devices, struct sampler *sampler);

/* When devices_poll() next has a source to read that cannot wait, on the monotonic clock; or 0. */
int64_t devices_next_ns(const struct devices *devices);

/* Closes at once the GPUs that may no longer be held. It reads none, so users may cause it. */
void devices_let_go(struct devices *devices);
