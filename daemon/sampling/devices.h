/* Reads the sources that may block, each on a thread of its own, so that one that hangs in its
 * driver holds up no other. */
#pragma once

#include "collectors/gpu/nvml.h"
#include "daemon/loop/mailbox.h"
#include "daemon/sampling/sampler.h"

struct devices;

/* Gets each new set of readings, which cover `span_s`, on the event loop's thread. */
typedef void gpu_listener(void *context, const struct gpu_reading *gpus, size_t count,
                          double span_s);

/* `on_totals` is called on that thread too, when a read may have settled an account. */
struct devices *devices_open(struct mailbox *mailbox, struct sampler *sampler,
                             gpu_listener *on_gpus, void (*on_totals)(void *context),
                             void *context);

/* Only when idle. */
void devices_close(struct devices *devices);
bool devices_idle(const struct devices *devices);

/* Starts the reads that are due. Their results go to that sampler, so call this whenever the
 * sampler is replaced. */
void devices_poll(struct devices *devices, struct sampler *sampler);
