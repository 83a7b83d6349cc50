#include "daemon/loop/timer.h"

#include <sys/timerfd.h>

#include "daemon/jobs/attribution/thread_times.h"

/* The most that a crash may lose. It also keeps meters read well inside their wrap. */
#define FLUSH_NS (10 * NS_PER_S)
#define WHOLE_CHECKPOINT_NS (120 * NS_PER_S)
/* Any user can move their tasks between cgroups, so samples for that are spaced out. */
#define NUDGE_GAP_NS (10 * NS_PER_MS)

/* Work that can wait a little rides on a tick, and so costs no wake-up of its own. */
static void arm_wake(struct live *live)
{
    int64_t wake_ns = jobs_next_wake_ns(&live->jobs);
    if (live->sample_by_ns)
        wake_ns = wake_ns ? MIN(wake_ns, live->sample_by_ns) : live->sample_by_ns;
    if (wake_ns > live->due_ns + live->beat_ns - live->beat_ns / 4)
        wake_ns = 0;
    if (wake_ns == live->wake_ns || !live->wake)
        return;
    live->wake_ns = wake_ns;
    sd_event_source_set_time(live->wake, wake_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(live->wake, wake_ns ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

void beat_changed(void *context)
{
    struct live *live = context;
    live->generation++;
    arm_wake(live);
}

static void after_sample(struct live *live)
{
    struct exact *exact = live->jobs.sampler->exact;
    live->sample_by_ns = 0;
    if (exact && exact_threads_full(exact))
        threads_drain(&live->jobs);
}

static int on_wake(UNUSED sd_event_source *source, UNUSED uint64_t time_us, void *context)
{
    struct live *live = context;
    live->wake_ns = 0;
    if (live->sample_by_ns && manager_now_ns(live) >= live->sample_by_ns) {
        jobs_sample(&live->jobs, SAMPLE_COUNTERS, 0);
        after_sample(live);
    }
    if (!live->stopping) {
        jobs_wake(&live->jobs);
        beat_changed(live);
    }
    return 0;
}

static int on_nudge(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                    void *context)
{
    struct live *live = context;
    exact_clear_nudges(live->jobs.sampler->exact);
    if (live->jobs.n_open) {
        live->sample_by_ns = live->jobs.sampler->now_ns + NUDGE_GAP_NS;
        arm_wake(live);
    }
    return 0;
}

uint64_t beat_flush(struct live *live)
{
    if (live->stored_ticks != live->ticks) {
        live->stored_ticks = live->ticks;
        live->stored_ticket = writer_flush(live->writer, true);
    }
    return live->stored_ticket;
}

void beat_save_idle_power(struct live *live)
{
    if (!live->idle.changed)
        return;
    AUTO_FREE char *document = idle_power_format(&live->idle);
    writer_put_document(live->writer, "idle-power", document);
    live->idle.changed = false;
}

static void checkpoint(struct live *live)
{
    bool whole = live->due_ns - live->whole_ns >= WHOLE_CHECKPOINT_NS;
    live->flushed_ns = live->due_ns;
    live->whole_ns = whole ? live->due_ns : live->whole_ns;
    jobs_reap(&live->jobs);
    jobs_checkpoint(&live->jobs, whole);
    beat_save_idle_power(live);
    if (spool_pending(live->spool))
        spool_replay(live->spool);
    live->stored_ticks = live->ticks;
    live->stored_ticket = writer_flush(live->writer, true);
}

void beat_tick(struct live *live)
{
    jobs_sample(&live->jobs, SAMPLE_TICK, live->due_ns);
    sampler_store(live->jobs.sampler, live->writer);
    live->ticks++;
}

static int on_beat(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context)
{
    struct live *live = context;
    uint64_t beats;
    if (read(fd, &beats, sizeof(beats)) != sizeof(beats) || live->stopping)
        return 0;
    live->due_ns += (int64_t)beats * live->beat_ns;
    live->beats += (int64_t)beats;
    if (live->beats >= live->beats_per_tick) {
        live->missed_ticks += live->beats / live->beats_per_tick - 1;
        live->beats %= live->beats_per_tick;
        beat_tick(live);
    } else {
        jobs_sample(&live->jobs, SAMPLE_METERED, 0);
    }
    after_sample(live);
    devices_poll(live->devices);
    if (live->due_ns + live->beat_ns - live->flushed_ns > FLUSH_NS)
        checkpoint(live);

    jobs_wake(&live->jobs);
    beat_changed(live);
    return 0;
}

/* An interval that is longer than a crash may lose is cut into several beats. */
void beat_start(struct live *live)
{
    int64_t interval_ns = live->config->interval_ns;
    live->beats_per_tick = howmany(interval_ns, FLUSH_NS);
    live->beat_ns = interval_ns / live->beats_per_tick;
    live->beats = 0;
    live->due_ns = live->jobs.sampler->tick_ns;
    int64_t first_ns = live->due_ns + live->beat_ns;
    struct itimerspec times = {{live->beat_ns / NS_PER_S, live->beat_ns % NS_PER_S},
                               {first_ns / NS_PER_S, first_ns % NS_PER_S}};
    timerfd_settime(live->timer_fd, TFD_TIMER_ABSTIME, &times, NULL);
}

void beat_follow_nudges(struct live *live)
{
    struct exact *exact = live->jobs.sampler->exact;
    live->nudge = sd_event_source_disable_unref(live->nudge);
    if (exact)
        sd_event_add_io(live->event, &live->nudge, exact_nudge_fd(exact), EPOLLIN, on_nudge, live);
}

int beat_open(struct live *live)
{
    sd_event_source *beat = NULL;
    live->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (live->timer_fd < 0 ||
        sd_event_add_time(live->event, &live->wake, CLOCK_MONOTONIC, 0, 1000, on_wake, live) < 0 ||
        sd_event_add_io(live->event, &beat, live->timer_fd, EPOLLIN, on_beat, live) < 0)
        return -EMFILE;
    sd_event_source_set_enabled(live->wake, SD_EVENT_OFF);
    sd_event_source_set_priority(beat, SD_EVENT_PRIORITY_IMPORTANT + 1);
    sd_event_source_set_floating(beat, true);
    sd_event_source_unref(beat);
    return 0;
}

void beat_close(struct live *live)
{
    sd_event_source_disable_unref(live->nudge);
    sd_event_source_disable_unref(live->wake);
    close_fd(&live->timer_fd);
}
