#include "collectors/profile/timers.h"

#include <linux/perf_event.h>
#include <stdatomic.h>
#include <sys/ioctl.h>

#include "collectors/bpf/cpu_timers.h"
#include "lib/util/alloc.h"

/* From the golden ratio: the phase goes round in 26 ticks, and never comes again. */
#define SWEEP 0.038196601
#define RETRY_NS (60 * NS_PER_S)

/* No round numbers, for the same reason. At 20 us an interrupt, the first costs a job under 1%. */
static const int64_t task_periods_ns[TASK_TIMER_PACES] = {3061803, 31618033};
#define TASK_PERIOD_VARIANTS 4096

struct sweep_timers {
    struct host *host;
    struct exact *exact;
    int64_t period_ns, retry_ns;
    int failure;
    struct sweep_timer {
        int fd;
        bool running;
    } all[];
};

struct sweep_timers *sweep_timers_new(struct host *host, struct exact *exact)
{
    struct sweep_timers *timers =
        xcalloc(1, sizeof(*timers) + host->cpu_limit * sizeof(struct sweep_timer));
    *timers = (struct sweep_timers){host, exact};
    for (int cpu = 0; cpu < host->cpu_limit; cpu++)
        timers->all[cpu].fd = -1;
    return timers;
}

void sweep_timers_close(struct sweep_timers *timers, int cpu)
{
    for (int each = MAX(cpu, 0); each < (cpu < 0 ? timers->host->cpu_limit : cpu + 1); each++) {
        close_fd(&timers->all[each].fd);
        timers->all[each].running = false;
    }
}

void sweep_timers_free(struct sweep_timers *timers)
{
    if (timers)
        sweep_timers_close(timers, -1);
    free(timers);
}

int sweep_timers_run(struct sweep_timers *timers, const struct cpus *cpus, int64_t tick_ns)
{
    struct host *host = timers->host;
    int64_t period_ns = tick_ns + (int64_t)((double)tick_ns * SWEEP);
    if (period_ns != timers->period_ns)
        sweep_timers_close(timers, -1);
    timers->period_ns = period_ns;
    if (timers->failure && host->monotonic_ns(host) < timers->retry_ns)
        return timers->failure;
    timers->failure = 0;
    for (int cpu = 0; cpu < host->cpu_limit; cpu++) {
        struct sweep_timer *timer = &timers->all[cpu];
        if (timer->running || !cpus_has(cpus, cpu))
            continue;
        int result = timer->fd >= 0
                         ? host->perf_enable(host, timer->fd, true)
                         : cpu_timer_open(host, cpu, period_ns,
                                          exact_fd(timers->exact, EXACT_FD_CPU_LEAF), &timer->fd);
        timer->running = result == 0;
        /* A CPU that has just gone is no reason to leave the others out. */
        if (result == 0 || result == -ENODEV)
            continue;
        sweep_timers_close(timers, -1);
        timers->retry_ns = host->monotonic_ns(host) + RETRY_NS;
        return timers->failure = result;
    }
    return 0;
}

void sweep_timers_halt(struct sweep_timers *timers)
{
    for (int cpu = 0; cpu < timers->host->cpu_limit; cpu++) {
        if (timers->all[cpu].running)
            timers->host->perf_enable(timers->host, timers->all[cpu].fd, false);
        timers->all[cpu].running = false;
    }
}

struct task_timers *task_timers_open(int pid, int (*open)(void *, const struct perf_request *),
                                     void *context)
{
    static atomic_uint serial;
    unsigned variant = serial++ % TASK_PERIOD_VARIANTS;
    struct task_timers *timers = xcalloc(1, sizeof(*timers));
    bool opened = true;
    for (int pace = 0; pace < TASK_TIMER_PACES; pace++) {
        timers->periods_ns[pace] = task_periods_ns[pace] + variant;
        timers->fds[pace] = open(
            context, &(struct perf_request){PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, .cpu = -1,
                                            .sample_period = timers->periods_ns[pace], .pid = pid});
        opened &= timers->fds[pace] >= 0;
    }
    if (!opened)
        task_timers_free(TAKE(timers));
    return timers;
}

void task_timers_free(struct task_timers *timers)
{
    for (int pace = 0; timers && pace < TASK_TIMER_PACES; pace++)
        close_fd(&timers->fds[pace]);
    free(timers);
}

bool task_timers_run(struct task_timers *timers, int pace, const struct exact *exact,
                     int64_t tick_ns)
{
    /* Children take the program that a timer has when they are forked. */
    for (int each = 0; pace == 0 && each < TASK_TIMER_PACES; each++)
        if (ioctl(timers->fds[each], PERF_EVENT_IOC_SET_BPF, exact_fd(exact, EXACT_FD_TASK_LEAF)) <
            0)
            return false;
    if (pace >= TASK_TIMER_PACES || timers->periods_ns[pace] >= tick_ns)
        return false;
    while (timers->pace < pace)
        close_fd(&timers->fds[timers->pace++]);
    return ioctl(timers->fds[pace], PERF_EVENT_IOC_ENABLE, 0) == 0;
}

bool task_timers_have_period(const struct task_timers *timers, int64_t period_ns)
{
    for (int pace = 0; timers && pace < TASK_TIMER_PACES; pace++)
        if (timers->periods_ns[pace] == period_ns)
            return true;
    return false;
}
