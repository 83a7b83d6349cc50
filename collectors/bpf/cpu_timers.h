/* A timer on each CPU, in whose interrupt the BPF program takes that CPU's ticks. Each is a
 * cpu-clock sampling event, so it keeps the phase at which it was started. */
#pragma once

#include "collectors/bpf/exact.h"
#include "collectors/host.h"

/* Starts one timer that runs that program. The caller closes `fd`, even on failure. */
int cpu_timer_open(struct host *host, int cpu, uint64_t period_ns, int program_fd, int *fd);

struct cpu_timers;

/* The times of the ticks: `due_ns` is one, and a timer may be `tolerance_ns` off. */
struct tick_grid {
    int64_t due_ns, period_ns, tolerance_ns;
};

/* Borrows both. No timer runs yet. */
struct cpu_timers *cpu_timers_new(struct host *host, struct exact *exact);
void cpu_timers_free(struct cpu_timers *timers);

enum timers_state {
    TIMERS_IN_PHASE,
    TIMERS_LATE,    /* one has drifted, or its CPU was slow to answer, as a virtual one may be */
    TIMERS_STOPPED, /* one does not run, or not for these ticks */
};
enum timers_state cpu_timers_state(const struct cpu_timers *timers, const struct cpus *cpus,
                                   const struct tick_grid *grid);

/* Starts again those that are not in phase, for as long as the grid's tick is still close enough.
 * On a large node that takes several ticks. */
void cpu_timers_align(struct cpu_timers *timers, const struct cpus *cpus,
                      const struct tick_grid *grid);

/* Closes one CPU's timer, which hotplug ends for good, or all of them. */
void cpu_timers_stop_cpu(struct cpu_timers *timers, int cpu);
void cpu_timers_stop(struct cpu_timers *timers);
