#include "daemon/loop/timer.h"

#include <stdatomic.h>
#include <sys/timerfd.h>

#include "lib/util/alloc.h"

/* The most that a crash may lose. It also keeps meters read well inside their wrap. */
#define FLUSH_NS (10 * NS_PER_S)
#define WHOLE_CHECKPOINT_NS (120 * NS_PER_S)
/* Any user can move their tasks between cgroups, so samples for that are spaced out. */
#define WAKEUP_GAP_NS (10 * NS_PER_MS)

struct timer {
    sd_event *event;
    struct lifecycle *lifecycle;
    struct devices *devices;
    struct writer *writer;

    int fd;
    sd_event_source *periodic, *one_shot, *bpf;
    int64_t period_ns, due_ns; /* the timerfd's period, and when it last should have fired */
    int64_t periods_per_tick, periods;
    int64_t one_shot_ns, sample_by_ns, flushed_ns, whole_ns;
    struct timer_counts counts;
    uint64_t stored_ticks, stored_ticket;
    _Atomic uint64_t generation;
};

static struct sampler *sampler_of(const struct timer *timer)
{
    return lifecycle_jobs(timer->lifecycle)->sampler;
}

/* Work that can wait a little is done at the next tick, and so costs no wake-up of its own. */
static void arm_one_shot(struct timer *timer)
{
    int64_t wake_ns = lifecycle_next_wake_ns(timer->lifecycle);
    if (timer->sample_by_ns)
        wake_ns = wake_ns ? MIN(wake_ns, timer->sample_by_ns) : timer->sample_by_ns;
    if (wake_ns > timer->due_ns + timer->period_ns - timer->period_ns / 4)
        wake_ns = 0;
    if (wake_ns == timer->one_shot_ns || !timer->one_shot)
        return;
    timer->one_shot_ns = wake_ns;
    sd_event_source_set_time(timer->one_shot, wake_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(timer->one_shot, wake_ns ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

void timer_changed(struct timer *timer)
{
    timer->generation++;
    arm_one_shot(timer);
}

static void take_sample(struct timer *timer, enum sample_kind kind)
{
    lifecycle_sample(timer->lifecycle, kind, timer->due_ns);
    timer->sample_by_ns = 0;
}

static void store_tick(struct timer *timer)
{
    sampler_store(sampler_of(timer), timer->writer);
    timer->counts.ticks++;
}

static int on_one_shot(UNUSED sd_event_source *source, UNUSED uint64_t time_us, void *context)
{
    struct timer *timer = context;
    struct host *host = sampler_of(timer)->host;
    timer->one_shot_ns = 0;
    if (timer->sample_by_ns && host->monotonic_ns(host) >= timer->sample_by_ns)
        take_sample(timer, SAMPLE_COUNTERS);
    lifecycle_wake(timer->lifecycle);
    timer_changed(timer);
    return 0;
}

static int on_bpf_wakeup(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                         void *context)
{
    struct timer *timer = context;
    exact_clear_wakeups(sampler_of(timer)->exact);
    if (lifecycle_jobs(timer->lifecycle)->count) {
        timer->sample_by_ns = sampler_of(timer)->now_ns + WAKEUP_GAP_NS;
        arm_one_shot(timer);
    }
    return 0;
}

/* The BPF program asks for samples between ticks. */
static void follow_bpf(struct timer *timer)
{
    struct exact *exact = sampler_of(timer)->exact;
    if (exact)
        sd_event_add_io(timer->event, &timer->bpf, exact_wakeup_fd(exact), EPOLLIN, on_bpf_wakeup,
                        timer);
}

uint64_t timer_flush(struct timer *timer)
{
    if (timer->stored_ticks != timer->counts.ticks) {
        timer->stored_ticks = timer->counts.ticks;
        timer->stored_ticket = writer_flush(timer->writer, true);
    }
    return timer->stored_ticket;
}

static void save_idle_power(struct timer *timer)
{
    struct idle_power *idle = sampler_of(timer)->energy.idle;
    if (!idle->changed)
        return;
    AUTO_FREE char *document = idle_power_format(idle);
    writer_put_document(timer->writer, "idle-power", document);
    idle->changed = false;
}

static void checkpoint(struct timer *timer)
{
    bool whole = timer->due_ns - timer->whole_ns >= WHOLE_CHECKPOINT_NS;
    timer->flushed_ns = timer->due_ns;
    timer->whole_ns = whole ? timer->due_ns : timer->whole_ns;
    lifecycle_checkpoint(timer->lifecycle, whole);
    save_idle_power(timer);
    timer->stored_ticks = timer->counts.ticks;
    timer->stored_ticket = writer_flush(timer->writer, true);
}

static int on_period(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context)
{
    struct timer *timer = context;
    uint64_t periods;
    if (read(fd, &periods, sizeof(periods)) != sizeof(periods))
        return 0;
    timer->due_ns += (int64_t)periods * timer->period_ns;
    timer->periods += (int64_t)periods;
    bool tick = timer->periods >= timer->periods_per_tick;
    take_sample(timer, tick ? SAMPLE_TICK : SAMPLE_METERED);
    if (tick) {
        timer->counts.missed_ticks += timer->periods / timer->periods_per_tick - 1;
        timer->periods %= timer->periods_per_tick;
        store_tick(timer);
    }
    devices_poll(timer->devices, sampler_of(timer));
    if (timer->due_ns + timer->period_ns - timer->flushed_ns > FLUSH_NS)
        checkpoint(timer);

    lifecycle_wake(timer->lifecycle);
    timer_changed(timer);
    return 0;
}

void timer_tick(struct timer *timer, struct sampler *next)
{
    take_sample(timer, next ? SAMPLE_METERED : SAMPLE_TICK);
    /* The new counters were running before the old ones were read for the last time. */
    if (next)
        sampler_baseline(next);
    store_tick(timer);
    if (!next)
        return;
    timer->bpf = sd_event_source_disable_unref(timer->bpf);
    lifecycle_move_to(timer->lifecycle, next);
    devices_poll(timer->devices, next);
    follow_bpf(timer);
}

/* An interval that is longer than a crash may lose is cut into several periods. */
void timer_start(struct timer *timer, int64_t interval_ns)
{
    timer->counts.interval_ns = interval_ns;
    timer->periods_per_tick = howmany(interval_ns, FLUSH_NS);
    timer->period_ns = interval_ns / timer->periods_per_tick;
    timer->periods = 0;
    lifecycle_set_period(timer->lifecycle, timer->period_ns);
    timer->due_ns = sampler_of(timer)->tick_ns;
    if (!timer->flushed_ns)
        timer->flushed_ns = timer->whole_ns = timer->due_ns;
    int64_t first_ns = timer->due_ns + timer->period_ns;
    struct itimerspec times = {{timer->period_ns / NS_PER_S, timer->period_ns % NS_PER_S},
                               {first_ns / NS_PER_S, first_ns % NS_PER_S}};
    timerfd_settime(timer->fd, TFD_TIMER_ABSTIME, &times, NULL);
}

static void remove_sources(struct timer *timer)
{
    timer->periodic = sd_event_source_disable_unref(timer->periodic);
    timer->one_shot = sd_event_source_disable_unref(timer->one_shot);
    timer->bpf = sd_event_source_disable_unref(timer->bpf);
}

void timer_stop(struct timer *timer)
{
    remove_sources(timer);
    take_sample(timer, SAMPLE_METERED);
    store_tick(timer);
    save_idle_power(timer);
}

int timer_open(sd_event *event, struct lifecycle *lifecycle, struct devices *devices,
               struct writer *writer, struct timer **opened)
{
    struct timer *timer = *opened = xcalloc(1, sizeof(*timer));
    *timer = (struct timer){event, lifecycle, devices, writer};
    timer->fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (timer->fd < 0 ||
        sd_event_add_time(event, &timer->one_shot, CLOCK_MONOTONIC, 0, 1000, on_one_shot, timer) <
            0 ||
        sd_event_add_io(event, &timer->periodic, timer->fd, EPOLLIN, on_period, timer) < 0)
        return -EMFILE;
    sd_event_source_set_enabled(timer->one_shot, SD_EVENT_OFF);
    sd_event_source_set_priority(timer->periodic, SD_EVENT_PRIORITY_IMPORTANT + 1);
    follow_bpf(timer);
    return 0;
}

void timer_close(struct timer *timer)
{
    if (!timer)
        return;
    remove_sources(timer);
    close_fd(&timer->fd);
    free(timer);
}

uint64_t timer_generation(const struct timer *timer)
{
    return timer->generation;
}

struct timer_counts timer_counts(const struct timer *timer)
{
    return timer->counts;
}
