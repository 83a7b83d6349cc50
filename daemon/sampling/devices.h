/* The sources that can block, GPUs and slow power meters, read on a thread of their own. */
#pragma once

#include "collectors/gpu/nvml.h"
#include "daemon/loop/mailbox.h"
#include "daemon/sampling/sampler.h"

struct devices;

/* Gets each new set of readings, which cover `span_s`, on the event loop's thread. */
typedef void gpu_listener(void *context, const struct gpu_reading *gpus, size_t count,
                          double span_s);

struct devices *devices_open(struct mailbox *mailbox, struct sampler *sampler,
                             gpu_listener *on_gpus, void *context);

/* Only when idle. */
void devices_close(struct devices *devices);
bool devices_idle(const struct devices *devices);

/* Starts a read, unless one is under way or the last was less than a second ago. Its results go to
 * that sampler, so call this whenever the sampler is replaced. */
void devices_poll(struct devices *devices, struct sampler *sampler);

const struct source_status *devices_status(const struct devices *devices);

/* The last readings, as [{gpu, name, power_w, utilization, memory_bytes}], and their power. */
json_t *devices_gpus(const struct devices *devices, double *power_w);
