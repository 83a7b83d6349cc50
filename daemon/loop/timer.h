/* When samples are taken and stored: the ticks, and the wake-ups between them. While nothing
 * changes, the CPUs take the ticks by themselves and the daemon sleeps until the next checkpoint.
 * For the event loop's thread, but for timer_generation(). */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/jobs/lifecycle/lifecycle.h"
#include "daemon/sampling/devices.h"

struct timer;

/* Borrows all of these. The timer is stopped until timer_start(). */
int timer_open(sd_event *event, struct lifecycle *lifecycle, struct devices *devices,
               struct writer *writer, struct timer **timer);
void timer_close(struct timer *timer);

/* Ticks at that interval, counted from the sampler's last tick. */
void timer_start(struct timer *timer, int64_t interval_ns);

/* Charges and stores the ticks that the CPUs have taken until then, on the monotonic clock. */
void timer_collect(struct timer *timer, int64_t until_ns);

/* The same until now, after the prelude. Call it before reading live figures. */
void timer_catch_up(struct timer *timer);

/* Has this called before several ticks are charged at once, to apply the events of that time. */
void timer_set_prelude(struct timer *timer, void (*prelude)(void *context), void *context);

/* Takes a last sample, queues it for the database, and ticks no more. */
void timer_stop(struct timer *timer);

/* Ends the present interval now. With `next`, that sampler takes over and the old one is closed. */
void timer_tick(struct timer *timer, struct sampler *next);

/* Has the writer store the samples so far; returns its ticket. */
uint64_t timer_flush(struct timer *timer);

/* Call it after any change that answers, or the next wake-up, depend on. */
void timer_changed(struct timer *timer);

/* Grows with every tick, collected or not, and every timer_changed(). For any thread. */
uint64_t timer_generation(const struct timer *timer);

struct timer_counts {
    int64_t interval_ns;
    uint64_t ticks, missed_ticks;
    uint64_t cpu_ticks; /* those that the CPUs took */
};
struct timer_counts timer_counts(const struct timer *timer);
