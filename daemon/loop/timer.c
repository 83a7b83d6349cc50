#include "daemon/loop/timer.h"

#include <stdatomic.h>
#include <sys/timerfd.h>

#include "lib/util/alloc.h"

/* The most that a crash may lose. It also keeps meters read well inside their wrap. */
#define FLUSH_NS (10 * NS_PER_S)
#define WHOLE_CHECKPOINT_NS (120 * NS_PER_S)
/* Any user can move their tasks between cgroups, so samples for that are spaced out. */
#define WAKEUP_GAP_NS (10 * NS_PER_MS)
/* Timers that are late are started again only so often, since that does not cure a slow CPU. */
#define REALIGN_NS (120 * NS_PER_S)
/* A tick that the daemon takes adds to its share of the recent ones, and one that the CPUs take
 * lowers it by 1. The first few after a job's start do not bring it to the top. */
#define OWN_TICK_WEIGHT 3
#define OWN_TICKS_TOP 15

struct timer {
    sd_event *event;
    struct lifecycle *lifecycle;
    struct devices *devices;
    struct writer *writer;
    void (*prelude)(void *context);
    void *context;

    int fd;
    sd_event_source *periodic, *one_shot, *bpf;
    int64_t period_ns, due_ns; /* of samples, and when the last should have been taken */
    int64_t wake_ns;           /* when the timerfd fires; 0 if it is not set */
    int64_t awaited_ns;        /* a tick that some CPU had yet to take when the daemon woke */
    int64_t allowed_ns;        /* the CPUs were asked to take the ticks after this one */
    int64_t aligned_ns;        /* the last tick that the daemon took itself */
    int64_t periods_per_tick, periods;
    int own_ticks;
    bool often_awake; /* own_ticks has been at the top since it was last 0 */
    int64_t one_shot_ns, sample_by_ns, flushed_ns, whole_ns;
    struct timer_counts counts;
    uint64_t stored_ticks, stored_ticket;

    /* The generation is `changes` and the number of whole periods since `origin_ns`. */
    struct host *host;
    _Atomic uint64_t changes;
    _Atomic int64_t origin_ns, generation_ns;
};

static struct sampler *sampler_of(const struct timer *timer)
{
    return lifecycle_jobs(timer->lifecycle)->sampler;
}

static int64_t now_ns(const struct timer *timer)
{
    return timer->host->monotonic_ns(timer->host);
}

static struct tick_grid grid_of(const struct timer *timer)
{
    return (struct tick_grid){timer->due_ns, timer->period_ns,
                              MIN(MAX(timer->period_ns / 100, NS_PER_MS), 10 * NS_PER_MS)};
}

/* So long after a tick is due, every CPU has taken it. */
static int64_t lag_ns(const struct timer *timer)
{
    return 2 * grid_of(timer).tolerance_ns;
}

static bool cpus_take_ticks(const struct timer *timer)
{
    return sampler_of(timer)->exact && !exact_ticks_held(sampler_of(timer)->exact);
}

static bool can_delegate(const struct timer *timer)
{
    return sampler_can_delegate(sampler_of(timer)) && lifecycle_is_steady(timer->lifecycle);
}

static enum timers_state timers_state(const struct timer *timer)
{
    const struct sampler *sampler = sampler_of(timer);
    struct tick_grid grid = grid_of(timer);
    return cpu_timers_state(sampler->timers, &sampler->topology->online, &grid);
}

/* The daemon wakes for each tick or, while the CPUs take them, for a checkpoint or a device. */
static void arm_periodic(struct timer *timer)
{
    if (cpus_take_ticks(timer) && !can_delegate(timer))
        exact_hold_ticks(sampler_of(timer)->exact);
    int64_t periods = (timer->flushed_ns + FLUSH_NS - timer->due_ns) / timer->period_ns;
    bool delegated = cpus_take_ticks(timer);
    int64_t device_ns = delegated ? devices_next_ns(timer->devices) : 0;
    if (!delegated)
        periods = MIN(periods, 1);
    else if (device_ns)
        periods = MIN(periods, MAX(howmany(device_ns - timer->due_ns, timer->period_ns), 1));
    if (delegated && timer->awaited_ns > timer->due_ns)
        periods = MAX(periods, (timer->awaited_ns - timer->due_ns) / timer->period_ns + 1);
    int64_t wake_ns = timer->due_ns + periods * timer->period_ns + (delegated ? lag_ns(timer) : 0);
    if (wake_ns == timer->wake_ns)
        return;
    timer->wake_ns = wake_ns;
    struct itimerspec times = {.it_value = {wake_ns / NS_PER_S, wake_ns % NS_PER_S}};
    timerfd_settime(timer->fd, TFD_TIMER_ABSTIME, &times, NULL);
}

/* Work that can wait a little is done at the next wake-up, and so costs none of its own. */
static void arm_one_shot(struct timer *timer)
{
    int64_t wake_ns = lifecycle_next_wake_ns(timer->lifecycle);
    if (timer->sample_by_ns)
        wake_ns = wake_ns ? MIN(wake_ns, timer->sample_by_ns) : timer->sample_by_ns;
    if (wake_ns > timer->wake_ns - timer->period_ns / 4)
        wake_ns = 0;
    if (wake_ns == timer->one_shot_ns || !timer->one_shot)
        return;
    timer->one_shot_ns = wake_ns;
    sd_event_source_set_time(timer->one_shot, wake_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(timer->one_shot, wake_ns ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

/* A daemon that wakes with the CPUs' timers would take a job's place in its samples. */
static void pace_profiles(struct timer *timer)
{
    bool at_ticks = sampler_of(timer)->exact && !timer->often_awake &&
                    (cpus_take_ticks(timer) || timers_state(timer) != TIMERS_STOPPED);
    profile_collector_pace(lifecycle_profiles(timer->lifecycle), timer->period_ns, at_ticks);
}

static void arm(struct timer *timer)
{
    arm_periodic(timer);
    arm_one_shot(timer);
    if (timer->periodic)
        pace_profiles(timer);
}

void timer_changed(struct timer *timer)
{
    timer->changes++;
    arm(timer);
}

static void take_sample(struct timer *timer, enum sample_kind kind)
{
    lifecycle_sample(timer->lifecycle, kind, timer->due_ns);
    if (!sampler_of(timer)->by_cpus)
        timer->sample_by_ns = 0;
}

static void store_tick(struct timer *timer)
{
    sampler_store(sampler_of(timer), timer->writer);
    timer->counts.ticks++;
}

/* Takes the sample that is due so many periods after the last. */
static void end_periods(struct timer *timer, int64_t periods)
{
    timer->due_ns += periods * timer->period_ns;
    timer->periods += periods;
    bool tick = timer->periods >= timer->periods_per_tick;
    take_sample(timer, tick ? SAMPLE_TICK : SAMPLE_METERED);
    timer->own_ticks = sampler_of(timer)->by_cpus
                           ? MAX(timer->own_ticks - 1, 0)
                           : MIN(timer->own_ticks + OWN_TICK_WEIGHT, OWN_TICKS_TOP);
    timer->often_awake =
        timer->own_ticks == OWN_TICKS_TOP || (timer->often_awake && timer->own_ticks);
    if (!tick)
        return;
    timer->counts.missed_ticks += timer->periods / timer->periods_per_tick - 1;
    timer->counts.cpu_ticks += sampler_of(timer)->by_cpus;
    timer->periods %= timer->periods_per_tick;
    store_tick(timer);
}

/* A tick that some CPU did not take becomes part of the next. */
static bool collect(struct timer *timer, int64_t until_ns)
{
    struct sampler *sampler = sampler_of(timer);
    int64_t first_ns = timer->due_ns;
    if (!sampler->exact)
        return false;
    until_ns = MIN(until_ns, now_ns(timer) - lag_ns(timer));
    for (int64_t due_ns = first_ns + timer->period_ns; due_ns <= until_ns;
         due_ns += timer->period_ns)
        if (sampler_find_tick(sampler, due_ns, timer->period_ns))
            end_periods(timer, (due_ns - timer->due_ns) / timer->period_ns);
    return timer->due_ns != first_ns;
}

void timer_collect(struct timer *timer, int64_t until_ns)
{
    bool any = collect(timer, until_ns);
    /* An answer that lacks a late CPU's tick must not be reused for the whole period. */
    if (now_ns(timer) - lag_ns(timer) >= timer->due_ns + timer->period_ns)
        timer->changes++;
    if (!any)
        return;
    devices_poll(timer->devices, sampler_of(timer));
    arm(timer);
}

void timer_set_prelude(struct timer *timer, void (*prelude)(void *context), void *context)
{
    timer->prelude = prelude;
    timer->context = context;
}

static void run_prelude(struct timer *timer)
{
    if (timer->prelude && now_ns(timer) >= timer->due_ns + 2 * timer->period_ns)
        timer->prelude(timer->context);
}

void timer_catch_up(struct timer *timer)
{
    run_prelude(timer);
    timer_collect(timer, INT64_MAX);
}

static int on_one_shot(UNUSED sd_event_source *source, UNUSED uint64_t time_us, void *context)
{
    struct timer *timer = context;
    timer->one_shot_ns = 0;
    timer_catch_up(timer);
    if (timer->sample_by_ns && now_ns(timer) >= timer->sample_by_ns)
        take_sample(timer, SAMPLE_COUNTERS);
    lifecycle_wake(timer->lifecycle);
    timer_changed(timer);
    return 0;
}

static int on_bpf_wakeup(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                         void *context)
{
    struct timer *timer = context;
    bool wanted = exact_take_wakeups(sampler_of(timer)->exact);
    timer_catch_up(timer);
    profile_collector_drain(lifecycle_profiles(timer->lifecycle));
    /* The CPUs' own ticks neither reach a task that was moved nor make room in the pools. */
    if (wanted)
        exact_hold_ticks(sampler_of(timer)->exact);
    if (wanted && lifecycle_jobs(timer->lifecycle)->count)
        timer->sample_by_ns = sampler_of(timer)->now_ns + WAKEUP_GAP_NS;
    arm(timer);
    return 0;
}

/* The BPF program asks for samples between ticks, and hands the ticks back. */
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

/* Takes the sample that no CPU has, and leaves the next ones to them if it can. */
static void tick_here(struct timer *timer, int64_t periods)
{
    struct sampler *sampler = sampler_of(timer);
    struct tick_grid grid = grid_of(timer);
    grid.due_ns += periods * timer->period_ns;
    if (can_delegate(timer))
        cpu_timers_align(sampler->timers, &sampler->topology->online, &grid);
    end_periods(timer, periods);
    timer->aligned_ns = timer->due_ns;
    /* A CPU that went and came back shows its dead counters only in the next whole interval. */
    if (!can_delegate(timer) || exact_take_change(sampler->exact) ||
        timers_state(timer) == TIMERS_STOPPED)
        return;
    /* Calling every CPU may have taken longer than a period. The ticks of that time are missed. */
    int64_t now = now_ns(timer);
    timer->allowed_ns = timer->awaited_ns = now - (now - timer->due_ns) % timer->period_ns;
    exact_allow_ticks(sampler->exact, &sampler->topology->online,
                      timer->allowed_ns + timer->period_ns / 2, timer->period_ns);
}

static bool timers_need_care(const struct timer *timer)
{
    enum timers_state state = timers_state(timer);
    return state == TIMERS_STOPPED ||
           (state == TIMERS_LATE && timer->due_ns - timer->aligned_ns >= REALIGN_NS);
}

static int on_period(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                     void *context)
{
    struct timer *timer = context;
    /* Setting the timerfd again is what clears it. */
    timer->wake_ns = 0;
    run_prelude(timer);
    collect(timer, INT64_MAX);
    bool delegated = cpus_take_ticks(timer);
    int64_t periods =
        (now_ns(timer) - timer->due_ns - (delegated ? lag_ns(timer) : 0)) / timer->period_ns;
    /* To call a CPU that is late would be to wait for it. Its tick can go with the next wake-up. */
    int64_t last_ns = timer->due_ns + periods * timer->period_ns;
    if (delegated && periods > 0 && 2 * timer->period_ns <= FLUSH_NS &&
        last_ns <= MAX(timer->due_ns, timer->allowed_ns) + timer->period_ns)
        timer->awaited_ns = last_ns;
    else if (periods > 0)
        tick_here(timer, periods);
    else if (delegated && timers_need_care(timer))
        exact_hold_ticks(sampler_of(timer)->exact);
    devices_poll(timer->devices, sampler_of(timer));
    if (MAX(timer->due_ns, timer->awaited_ns) + timer->period_ns - timer->flushed_ns > FLUSH_NS)
        checkpoint(timer);

    lifecycle_wake(timer->lifecycle);
    timer_changed(timer);
    return 0;
}

void timer_tick(struct timer *timer, struct sampler *next)
{
    collect(timer, INT64_MAX);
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
    /* In this order no other thread sees a generation that is too high, and so comes again. */
    uint64_t generation = timer_generation(timer);
    timer->origin_ns = timer->due_ns + lag_ns(timer);
    timer->generation_ns = timer->period_ns;
    timer->changes = generation + 1;
    arm_periodic(timer);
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
    collect(timer, INT64_MAX);
    take_sample(timer, SAMPLE_METERED);
    store_tick(timer);
    save_idle_power(timer);
}

int timer_open(sd_event *event, struct lifecycle *lifecycle, struct devices *devices,
               struct writer *writer, struct timer **opened)
{
    struct timer *timer = *opened = xcalloc(1, sizeof(*timer));
    *timer = (struct timer){event, lifecycle, devices, writer, .generation_ns = INT64_MAX};
    timer->host = sampler_of(timer)->host;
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
    uint64_t changes = timer->changes;
    int64_t period_ns = timer->generation_ns;
    return changes + MAX(now_ns(timer) - timer->origin_ns, 0) / period_ns;
}

struct timer_counts timer_counts(const struct timer *timer)
{
    return timer->counts;
}
