/* Threads that were ready to run, and were kept from a CPU. */
#include <inttypes.h>

#include "lib/analysis/placement.h"
#include "lib/analysis/rules/rules.h"

bool is_throttled(const struct facts *facts)
{
    return facts->run->throttled_s >= 0.05 * facts->time_s;
}

bool is_stacked(const struct facts *facts)
{
    const struct run *run = facts->run;
    /* Spreading the threads would not help where others fill the CPUs. Stored runs may count a CPU
     * as idle although others were using it. */
    double free_cpus = facts->given * (1 - facts->utilization - facts->foreign);
    bool crowded = facts->foreign >= 0.8 || (run->idle_cpus > 0 && free_cpus < 0.5);
    return run->stacked_share >= STACKED_SHARE && !crowded && !is_throttled(facts);
}

bool rule_stacked_threads(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    if (!is_stacked(facts))
        return false;
    buf_puts(&finding->summary, "its threads took turns on too few CPUs");
    buf_printf(&finding->message,
               "Its %" PRId64 " busy threads spent %.0f%% of their time taking turns on a CPU",
               run->busy_threads, 100 * run->stacked_share);
    if (run->idle_cpus > 0)
        buf_printf(&finding->message, ", while %" PRId64 " of its %.0f CPUs stood idle",
                   run->idle_cpus, facts->given);
    else
        buf_puts(&finding->message, ", although it could have used others");
    buf_putc(&finding->message, '.');
    buf_puts(&finding->advice,
             "Give each thread its own core: set OMP_PLACES=cores and OMP_PROC_BIND=spread, and "
             "bind each rank to as many cores as it has threads (srun --cpus-per-task=N, or "
             "mpirun --map-by slot:PE=N). Look for a taskset or numactl that names too few CPUs.");
    cite(finding, "stacked_share", run->stacked_share);
    cite(finding, "busy_threads", known(run->busy_threads));
    cite(finding, "idle_cpus", known(run->idle_cpus));
    cite(finding, "wait_s", run->wait_s);
    return true;
}

bool rule_throttled(const struct facts *facts, struct finding *finding)
{
    if (!is_throttled(facts))
        return false;
    buf_puts(&finding->summary, "a CPU quota held it back");
    buf_printf(&finding->message,
               "Its cgroup's CPU quota held it back for %s, summed over CPUs, in a run of %s.",
               show_duration(facts->run->throttled_s).text,
               show_duration(facts->run->runtime_s).text);
    buf_puts(&finding->advice, "Raise the quota (cpu.max, CPUQuota= or the container's CPU limit), "
                               "or run no more threads than it has CPUs' worth.");
    cite(finding, "throttled_s", facts->run->throttled_s);
    cite(finding, "active_threads", facts->active);
    return true;
}

static bool was_held_up_by_others(const struct facts *facts)
{
    const struct run *run = facts->run;
    double node_s = facts->time_s * (double)MAX(run->merged_nodes, 1);
    /* A stacked thread waits for each of the job's other threads as long as it runs itself. */
    double own_wait_s = is_stacked(facts) ? (known(run->busy_threads) - 1) * run->cpu_s : 0;
    bool waited = run->wait_s - own_wait_s >= 0.15 * node_s;
    /* Without BPF others' time is unknown, but threads that have a CPU each wait only for them. */
    if (isnan(run->foreign_cpu_s))
        return waited && run->wait_s >= 0.2 * run->cpu_s && !is_stacked(facts) &&
               run->busy_threads >= 1 && known(run->busy_threads) <= facts->given &&
               facts->wanted <= 1.05 * facts->given;
    if (run->foreign_cpu_s < 0.2 * node_s)
        return false;
    /* Others did no harm on CPUs that it left idle. But one shared CPU of many holds up a whole
     * parallel job, so a small share counts where its threads are known to have waited. */
    return isnan(run->wait_s) ? facts->foreign >= 0.1 && facts->foreign + facts->utilization >= 0.9
                              : facts->foreign >= 0.005 && waited;
}

bool rule_noisy_neighbour(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    if (!was_held_up_by_others(facts) || is_throttled(facts))
        return false;
    buf_puts(&finding->summary, "other processes took time on its CPUs");
    buf_puts(&finding->message, "Other processes ran ");
    if (isnan(run->foreign_cpu_s))
        buf_puts(&finding->message, "on its CPUs");
    else
        buf_printf(&finding->message, "for %s on its CPUs (%.0f%% of them)",
                   show_duration(run->foreign_cpu_s).text, 100 * facts->foreign);
    if (!isnan(run->wait_s))
        buf_printf(&finding->message, ", and its threads waited %s for a CPU",
                   show_duration(run->wait_s).text);
    buf_putc(&finding->message, '.');
    buf_puts(&finding->advice,
             run_held_nodes(run)
                 ? "It had the whole node, so ask an admin to look for stray processes there."
                 : "Ask for CPUs of its own (srun --exclusive, without --oversubscribe). An admin "
                   "can confine each job to its CPUs (ConstrainCores=yes) and look for stray "
                   "processes.");
    cite(finding, "foreign_cpu_s", run->foreign_cpu_s);
    cite(finding, "foreign_share", facts->foreign);
    cite(finding, "wait_s", run->wait_s);
    return true;
}
