#include "collectors/bpf/cpu_timers.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include "collectors/perf/perf_group.h"
#include "lib/util/alloc.h"

/* After the kernel has refused a timer, the daemon takes the ticks for so long. */
#define RETRY_NS (60 * NS_PER_S)

struct cpu_timers {
    struct host *host;
    struct exact *exact;
    int64_t retry_ns;
    struct cpu_timer {
        int fd;
        int64_t period_ns, started_ns;
    } all[];
};

struct cpu_timers *cpu_timers_new(struct host *host, struct exact *exact)
{
    struct cpu_timers *timers =
        xcalloc(1, sizeof(*timers) + host->cpu_limit * sizeof(struct cpu_timer));
    *timers = (struct cpu_timers){host, exact};
    for (int cpu = 0; cpu < host->cpu_limit; cpu++)
        timers->all[cpu].fd = -1;
    return timers;
}

void cpu_timers_stop_cpu(struct cpu_timers *timers, int cpu)
{
    close_fd(&timers->all[cpu].fd);
}

void cpu_timers_stop(struct cpu_timers *timers)
{
    for (int cpu = 0; cpu < timers->host->cpu_limit; cpu++)
        cpu_timers_stop_cpu(timers, cpu);
}

void cpu_timers_free(struct cpu_timers *timers)
{
    if (timers)
        cpu_timers_stop(timers);
    free(timers);
}

static int64_t last_sign_ns(const struct cpu_timers *timers, int cpu)
{
    return MAX(timers->all[cpu].started_ns, exact_timer_fired_ns(timers->exact, cpu));
}

static bool is_near_tick(int64_t time_ns, const struct tick_grid *grid, int64_t tolerance_ns)
{
    int64_t off_ns = llabs(time_ns - grid->due_ns) % grid->period_ns;
    return MIN(off_ns, grid->period_ns - off_ns) <= tolerance_ns;
}

static bool is_running(const struct cpu_timers *timers, int cpu, const struct tick_grid *grid)
{
    return timers->all[cpu].fd >= 0 && timers->all[cpu].period_ns == grid->period_ns &&
           is_near_tick(timers->all[cpu].started_ns, grid, grid->period_ns / 4) &&
           grid->due_ns - last_sign_ns(timers, cpu) <= grid->period_ns + grid->period_ns / 2;
}

static bool is_in_phase(const struct cpu_timers *timers, int cpu, const struct tick_grid *grid)
{
    return is_running(timers, cpu, grid) &&
           is_near_tick(last_sign_ns(timers, cpu), grid, grid->tolerance_ns);
}

enum timers_state cpu_timers_state(const struct cpu_timers *timers, const struct cpus *cpus,
                                   const struct tick_grid *grid)
{
    enum timers_state state = TIMERS_IN_PHASE;
    for (int cpu = 0; cpu < timers->host->cpu_limit; cpu++) {
        if (!cpus_has(cpus, cpu) || is_in_phase(timers, cpu, grid))
            continue;
        if (!is_running(timers, cpu, grid))
            return TIMERS_STOPPED;
        state = TIMERS_LATE;
    }
    return state;
}

int cpu_timer_open(struct host *host, int cpu, uint64_t period_ns, int program_fd, int *fd)
{
    *fd = perf_open_sparing(host,
                            &(struct perf_request){PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK,
                                                   .cpu = cpu, .sample_period = period_ns},
                            -1);
    if (*fd < 0)
        return *fd;
    return ioctl(*fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0 ? -errno
                                                              : host->perf_enable(host, *fd, true);
}

void cpu_timers_align(struct cpu_timers *timers, const struct cpus *cpus,
                      const struct tick_grid *grid)
{
    struct host *host = timers->host;
    int64_t now_ns = host->monotonic_ns(host);
    uint64_t period_ns = grid->period_ns;
    for (int cpu = 0; cpu < host->cpu_limit && now_ns >= timers->retry_ns; cpu++) {
        struct cpu_timer *timer = &timers->all[cpu];
        if (now_ns - grid->due_ns > grid->tolerance_ns / 2)
            return;
        if (!cpus_has(cpus, cpu) || is_in_phase(timers, cpu, grid))
            continue;
        /* Setting the period starts a whole one from now. */
        int result = timer->fd < 0
                         ? cpu_timer_open(host, cpu, period_ns,
                                          exact_fd(timers->exact, EXACT_FD_TIMER), &timer->fd)
                         : ioctl(timer->fd, PERF_EVENT_IOC_PERIOD, &period_ns);
        timer->started_ns = now_ns = host->monotonic_ns(host);
        timer->period_ns = grid->period_ns;
        if (result < 0) {
            cpu_timers_stop(timers);
            timers->retry_ns = now_ns + RETRY_NS;
        }
    }
}
