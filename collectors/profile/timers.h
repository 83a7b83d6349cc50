/* The timers that serve profiles alone. Usually none runs, since the interrupt in which a CPU takes
 * its tick also takes its sample. */
#pragma once

#include "collectors/bpf/exact.h"
#include "collectors/host.h"

/* One on each CPU, for while the ticks will not do. Their period is a little longer than the
 * ticks', so that they keep step neither with the daemon's wake-ups nor with a periodic program. */
struct sweep_timers;

/* Borrows both. No timer is open yet. */
struct sweep_timers *sweep_timers_new(struct host *host, struct exact *exact);
void sweep_timers_free(struct sweep_timers *timers);

/* Has those CPUs' timers run for ticks of that period. */
int sweep_timers_run(struct sweep_timers *timers, const struct cpus *cpus, int64_t tick_ns);

/* Halts them, each with what is left of its period, so that short jobs get their share. */
void sweep_timers_halt(struct sweep_timers *timers);

/* Closes one CPU's timer, which hotplug ends for good, or with -1 all of them. */
void sweep_timers_close(struct sweep_timers *timers, int cpu);

/* The timers of one process, which all that it starts inherit. They interrupt nobody else. A
 * child's period cannot be changed, so there is a timer for each pace, and one runs at a time. */
enum { TASK_TIMER_PACES = 2 };
struct task_timers {
    int fds[TASK_TIMER_PACES];
    int64_t periods_ns[TASK_TIMER_PACES]; /* others' differ slightly, which tells samples apart */
    int pace;
};

/* Opens them, stopped, through `open`, which may block. NULL on failure. For any thread. */
struct task_timers *task_timers_open(int pid, int (*open)(void *, const struct perf_request *),
                                     void *context);
void task_timers_free(struct task_timers *timers);

/* Starts the timer of that pace, and closes the faster ones. False if there is no such timer with a
 * period below `tick_ns`. */
bool task_timers_run(struct task_timers *timers, int pace, const struct exact *exact,
                     int64_t tick_ns);

/* Whether a sample with that period is theirs. */
bool task_timers_have_period(const struct task_timers *timers, int64_t period_ns);
