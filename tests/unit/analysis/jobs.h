/* Made-up runs of 100 s on a machine of 2 NUMA nodes, 64 cores and 128 CPUs. CPU n and CPU n + 64
 * share core n. */
#pragma once

#include "lib/analysis/placement.h"
#include "lib/util/alloc.h"
#include "tests/unit/check.h"

/* `cpus` is NULL for a job that was given none. */
static inline struct run *job_on(const char *cpus)
{
    struct run *run = run_new();
    run->state = RUN_FINISHED;
    run->runtime_s = run->measured_s = 100;
    run->cpu_s = run->wait_s = run->throttled_s = 0;
    run->parts = RUN_THREADS;
    struct cpus given;
    if (cpus && cpus_parse(cpus, &given, NULL) == 0) {
        run->cpus = xstrdup(cpus);
        run->cpu_count = cpus_count(&given);
        run->foreign_cpu_s = 0;
    }
    return run;
}

static inline void ran(struct run *run, int tid, int cpu, double cpu_s, double wait_s)
{
    *APPEND(run->thread_times, run->n_thread_times) =
        (struct run_thread){tid, tid, cpu, "t", cpu_s, wait_s};
    run->cpu_s += cpu_s;
    run->wait_s += wait_s;
}

/* Each of that many equally busy threads may run on the CPUs in `list`. */
static inline void allowed_on(struct run *run, const char *list, int threads)
{
    struct cpus allowed = {0};
    struct affinity_load load = {0};
    cpus_parse(list, &allowed, NULL);
    while (threads--)
        placement_add_affinity(&load, &allowed, 1);
    placement_note_affinity(run, &load);
}

static inline void held(struct run *run, int numa, double gib)
{
    *APPEND(run->memory, run->n_memory) = (struct run_memory){numa, gib * (1 << 30)};
}

static inline void summarize_as(struct run *run, bool allotted)
{
    struct cpu_place places[128];
    for (int cpu = 0; cpu < 128; cpu++)
        places[cpu] = (struct cpu_place){cpu, cpu % 64, cpu % 64 / 32, cpu % 64 / 32};
    placement_summarize(run, &(struct topology){.cpus = places, .n_cpus = 128}, allotted);
}

static inline void summarize(struct run *run)
{
    summarize_as(run, run->cpu_count > 0);
}
