#include "daemon/loop/timer.h"

#include <sys/timerfd.h>

#include "daemon/jobs/attribution/thread_times.h"

/* The most that a crash may lose. It also keeps meters read well inside their wrap. */
#define FLUSH_NS (10 * NS_PER_S)
#define WHOLE_CHECKPOINT_NS (120 * NS_PER_S)
/* Any user can move their tasks between cgroups, so samples for that are spaced out. */
#define WAKEUP_GAP_NS (10 * NS_PER_MS)

/* Work that can wait a little rides on a tick, and so costs no wake-up of its own. */
static void arm_wake(struct backend *backend)
{
    int64_t wake_ns = jobs_next_wake_ns(&backend->jobs);
    if (backend->sample_by_ns)
        wake_ns = wake_ns ? MIN(wake_ns, backend->sample_by_ns) : backend->sample_by_ns;
    if (wake_ns > backend->due_ns + backend->period_ns - backend->period_ns / 4)
        wake_ns = 0;
    if (wake_ns == backend->wake_ns || !backend->wake)
        return;
    backend->wake_ns = wake_ns;
    sd_event_source_set_time(backend->wake, wake_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(backend->wake, wake_ns ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

void timer_changed(void *context)
{
    struct backend *backend = context;
    backend->generation++;
    arm_wake(backend);
}

static void after_sample(struct backend *backend)
{
    struct exact *exact = backend->jobs.sampler->exact;
    backend->sample_by_ns = 0;
    if (exact && exact_threads_full(exact))
        threads_drain(&backend->jobs);
}

static int on_wake(UNUSED sd_event_source *source, UNUSED uint64_t time_us, void *context)
{
    struct backend *backend = context;
    backend->wake_ns = 0;
    if (backend->sample_by_ns && manager_now_ns(backend) >= backend->sample_by_ns) {
        jobs_sample(&backend->jobs, SAMPLE_COUNTERS, 0);
        after_sample(backend);
    }
    if (!backend->stopping) {
        jobs_wake(&backend->jobs);
        timer_changed(backend);
    }
    return 0;
}

static int on_wakeup(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                     void *context)
{
    struct backend *backend = context;
    exact_clear_wakeups(backend->jobs.sampler->exact);
    if (backend->jobs.n_open) {
        backend->sample_by_ns = backend->jobs.sampler->now_ns + WAKEUP_GAP_NS;
        arm_wake(backend);
    }
    return 0;
}

uint64_t timer_flush(struct backend *backend)
{
    if (backend->stored_ticks != backend->ticks) {
        backend->stored_ticks = backend->ticks;
        backend->stored_ticket = writer_flush(backend->writer, true);
    }
    return backend->stored_ticket;
}

void timer_save_idle_power(struct backend *backend)
{
    if (!backend->idle.changed)
        return;
    AUTO_FREE char *document = idle_power_format(&backend->idle);
    writer_put_document(backend->writer, "idle-power", document);
    backend->idle.changed = false;
}

static void checkpoint(struct backend *backend)
{
    bool whole = backend->due_ns - backend->whole_ns >= WHOLE_CHECKPOINT_NS;
    backend->flushed_ns = backend->due_ns;
    backend->whole_ns = whole ? backend->due_ns : backend->whole_ns;
    jobs_reap(&backend->jobs);
    jobs_checkpoint(&backend->jobs, whole);
    timer_save_idle_power(backend);
    if (spool_pending(backend->spool))
        spool_replay(backend->spool);
    backend->stored_ticks = backend->ticks;
    backend->stored_ticket = writer_flush(backend->writer, true);
}

void timer_tick(struct backend *backend)
{
    jobs_sample(&backend->jobs, SAMPLE_TICK, backend->due_ns);
    sampler_store(backend->jobs.sampler, backend->writer);
    backend->ticks++;
}

static int on_expiry(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context)
{
    struct backend *backend = context;
    uint64_t periods;
    if (read(fd, &periods, sizeof(periods)) != sizeof(periods) || backend->stopping)
        return 0;
    backend->due_ns += (int64_t)periods * backend->period_ns;
    backend->periods += (int64_t)periods;
    if (backend->periods >= backend->periods_per_tick) {
        backend->missed_ticks += backend->periods / backend->periods_per_tick - 1;
        backend->periods %= backend->periods_per_tick;
        timer_tick(backend);
    } else {
        jobs_sample(&backend->jobs, SAMPLE_METERED, 0);
    }
    after_sample(backend);
    devices_poll(backend->devices);
    if (backend->due_ns + backend->period_ns - backend->flushed_ns > FLUSH_NS)
        checkpoint(backend);

    jobs_wake(&backend->jobs);
    timer_changed(backend);
    return 0;
}

/* An interval that is longer than a crash may lose is cut into several periods. */
void timer_start(struct backend *backend)
{
    int64_t interval_ns = backend->config->interval_ns;
    backend->periods_per_tick = howmany(interval_ns, FLUSH_NS);
    backend->period_ns = interval_ns / backend->periods_per_tick;
    backend->periods = 0;
    backend->due_ns = backend->jobs.sampler->tick_ns;
    int64_t first_ns = backend->due_ns + backend->period_ns;
    struct itimerspec times = {{backend->period_ns / NS_PER_S, backend->period_ns % NS_PER_S},
                               {first_ns / NS_PER_S, first_ns % NS_PER_S}};
    timerfd_settime(backend->timer_fd, TFD_TIMER_ABSTIME, &times, NULL);
}

void timer_follow_wakeups(struct backend *backend)
{
    struct exact *exact = backend->jobs.sampler->exact;
    backend->wakeup = sd_event_source_disable_unref(backend->wakeup);
    if (exact)
        sd_event_add_io(backend->event, &backend->wakeup, exact_wakeup_fd(exact), EPOLLIN,
                        on_wakeup, backend);
}

int timer_open(struct backend *backend)
{
    sd_event_source *expiry = NULL;
    backend->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (backend->timer_fd < 0 ||
        sd_event_add_time(backend->event, &backend->wake, CLOCK_MONOTONIC, 0, 1000, on_wake,
                          backend) < 0 ||
        sd_event_add_io(backend->event, &expiry, backend->timer_fd, EPOLLIN, on_expiry, backend) <
            0)
        return -EMFILE;
    sd_event_source_set_enabled(backend->wake, SD_EVENT_OFF);
    sd_event_source_set_priority(expiry, SD_EVENT_PRIORITY_IMPORTANT + 1);
    sd_event_source_set_floating(expiry, true);
    sd_event_source_unref(expiry);
    return 0;
}

void timer_close(struct backend *backend)
{
    sd_event_source_disable_unref(backend->wakeup);
    sd_event_source_disable_unref(backend->wake);
    close_fd(&backend->timer_fd);
}
