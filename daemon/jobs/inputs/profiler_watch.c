#include "daemon/jobs/inputs/profiler_watch.h"

#include <linux/sched.h>
#include <sys/syscall.h>

#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* Any user can start profilers without end. Beyond a burst, they get a fiftieth of one CPU. */
#define COST_FACTOR 50
#define BURST_NS (100 * NS_PER_MS)

struct profiler_watch {
    sd_event *event;
    struct lifecycle *lifecycle;
    struct helper *helper;
    struct profilers *profilers; /* NULL unless it is watching */
    sd_event_source *wakeup, *timer;
    int64_t paid_ns; /* until when the looks so far have used their share of time */
    bool needed;
    struct source_status status;
};

static void look(struct profiler_watch *watch)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC), start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t again_ns;
    AUTO_FREE struct profiler *list = NULL;
    size_t count = profilers_list(watch->profilers, now_ns, &list, &again_ns);
    lifecycle_set_profilers(watch->lifecycle, list, count);

    watch->paid_ns = MAX(watch->paid_ns, now_ns - COST_FACTOR * BURST_NS) +
                     COST_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
    bool spent = watch->paid_ns > now_ns;
    again_ns = spent ? watch->paid_ns : again_ns;
    sd_event_source_set_enabled(watch->wakeup, spent ? SD_EVENT_OFF : SD_EVENT_ON);
    sd_event_source_set_time(watch->timer, again_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(watch->timer, again_ns ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

static int on_wakeup(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                     void *context)
{
    look(context);
    return 0;
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t time_us, void *context)
{
    look(context);
    return 0;
}

static void stop_watching(struct profiler_watch *watch)
{
    watch->wakeup = sd_event_source_disable_unref(watch->wakeup);
    watch->timer = sd_event_source_disable_unref(watch->timer);
    profilers_close(TAKE(watch->profilers));
}

/* From Linux 6.6, a thread that wakes on a busy CPU waits for the running one's time slice to end.
 * From 6.12 it need not, if its own slice is shorter. Its share of the CPU stays the same, and
 * older kernels ignore this. */
static void shorten_time_slice(void)
{
    /* struct sched_attr, which few C libraries have, and whose kernel header clashes with them. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes;
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) < 0 ||
        attributes.policy != SCHED_NORMAL)
        return;
    attributes.flags |= SCHED_FLAG_RESET_ON_FORK;
    attributes.runtime_ns = 650 * NS_PER_US; /* the default is 700 or more */
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static int start_watching(struct profiler_watch *watch, const struct host *host,
                          struct error *error)
{
    int fds[PROFILERS_FD_COUNT];
    int result = host->real ? helper_load_profilers(watch->helper, host->cpu_limit, fds, error)
                            : FAIL(error, ENOTSUP, "BPF does not see this machine");
    if (result == 0)
        result = profilers_open(host->cpu_limit, fds, &watch->profilers, error);
    if (result < 0)
        return result;
    if (sd_event_add_io(watch->event, &watch->wakeup, profilers_wakeup_fd(watch->profilers),
                        EPOLLIN, on_wakeup, watch) < 0 ||
        sd_event_add_time(watch->event, &watch->timer, CLOCK_MONOTONIC, 0, 1000, on_timer, watch) <
            0) {
        stop_watching(watch);
        return FAIL(error, EMFILE, "cannot add it to the event loop");
    }
    /* The profiler does not wait for us, so only new jobs come before it. */
    sd_event_source_set_priority(watch->wakeup, SD_EVENT_PRIORITY_IMPORTANT + 1);
    shorten_time_slice();
    look(watch);
    return 0;
}

void profiler_watch_configure(struct profiler_watch *watch, enum job_pause policy)
{
    const struct sampler *sampler = lifecycle_jobs(watch->lifecycle)->sampler;
    watch->needed = perf_uses_counters(sampler->perf);
    if (!watch->needed || policy == JOB_PAUSE_NEVER) {
        if (watch->profilers) {
            helper_load_profilers(watch->helper, 0, (int[PROFILERS_FD_COUNT]){0}, NULL);
            lifecycle_set_profilers(watch->lifecycle, NULL, 0);
        }
        stop_watching(watch);
        source_off(&watch->status, "Set job-pause = alone.",
                   "users' profilers are not given the counters");
        return;
    }
    struct error error;
    int result = watch->profilers ? 0 : start_watching(watch, sampler->host, &error);
    if (result == 0)
        source_on(&watch->status, "a job's own profiler gets the counters of its CPUs");
    else
        source_off(&watch->status,
                   result == -EPERM
                       ? remedy_privilege
                       : "Use Linux 5.10 or later, built with BTF, kprobes and CONFIG_SECURITY. "
                         "Until then, users submit with --comment=coretally=off to profile.",
                   "users' profilers are not noticed: %s", error.text);
}

const struct source_status *profiler_watch_status(const struct profiler_watch *watch)
{
    return watch->needed ? &watch->status : NULL;
}

struct profiler_watch *profiler_watch_new(sd_event *event, struct lifecycle *lifecycle,
                                          struct helper *helper)
{
    struct profiler_watch *watch = xcalloc(1, sizeof(*watch));
    *watch = (struct profiler_watch){event, lifecycle, helper, .status.name = "step-aside"};
    return watch;
}

void profiler_watch_free(struct profiler_watch *watch)
{
    if (!watch)
        return;
    stop_watching(watch);
    free(watch);
}
