/* The sources that can block, GPUs and slow power meters, read on a thread of their own. */
#pragma once

#include "collectors/gpu/nvml.h"
#include "daemon/jobs/job_table.h"

struct devices;

struct devices *devices_open(struct mailbox *mailbox, struct jobs *jobs);

/* Only when idle. */
void devices_close(struct devices *devices);
bool devices_idle(const struct devices *devices);

/* Starts a read, unless one is under way or the last was less than a second ago. */
void devices_poll(struct devices *devices);

const struct source_status *devices_status(const struct devices *devices);

/* The last readings, as [{gpu, name, power_w, utilization, memory_bytes}], and their power. */
json_t *devices_gpus(const struct devices *devices, double *power_w);
