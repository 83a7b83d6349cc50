/* When samples are taken and stored: the ticks, and the wake-ups between them. For the event
 * loop's thread. */
#pragma once

#include "daemon/manager.h"

/* Adds the timers to the event loop, stopped. */
int beat_open(struct live *live);
void beat_close(struct live *live);

/* Ticks at the configured interval, counted from the sampler's last tick. */
void beat_start(struct live *live);

/* Listens to the BPF program of the current sampler, which asks for samples between ticks. */
void beat_follow_nudges(struct live *live);

/* Takes a sample now, and queues it for the database. */
void beat_tick(struct live *live);

/* Has the writer store the samples so far; returns its ticket. */
uint64_t beat_flush(struct live *live);

void beat_save_idle_power(struct live *live);

/* After a change that answers, or the next wake-up, depend on. */
void beat_changed(void *live);
