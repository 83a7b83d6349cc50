/* When samples are taken and stored: the ticks, and the wake-ups between them. For the event
 * loop's thread. */
#pragma once

#include "daemon/manager.h"

/* Adds the timers to the event loop, stopped. */
int timer_open(struct backend *backend);
void timer_close(struct backend *backend);

/* Ticks at the configured interval, counted from the sampler's last tick. */
void timer_start(struct backend *backend);

/* Listens to the BPF program of the current sampler, which asks for samples between ticks. */
void timer_follow_wakeups(struct backend *backend);

/* Takes a sample now, and queues it for the database. */
void timer_tick(struct backend *backend);

/* Has the writer store the samples so far; returns its ticket. */
uint64_t timer_flush(struct backend *backend);

void timer_save_idle_power(struct backend *backend);

/* After a change that answers, or the next wake-up, depend on. */
void timer_changed(void *backend);
