/* Threads that were far from their data. */
#include <inttypes.h>

#include "lib/analysis/rules/rules.h"
#include "lib/events/meaning.h"

bool rule_migrating_threads(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    double migrations = metrics_operand("cpu-migrations", &facts->inputs);
    /* A thread that the kernel moves now and then has a low stability and loses little by it. */
    bool restless = isnan(migrations)
                        ? run->affinity_stability < 0.4
                        : run->affinity_stability < 0.75 &&
                              migrations >= MAX(8.0 * run->busy_threads, 3 * run->cpu_s);
    /* A script that waits for one child after another switches often, and seldom changes CPU. */
    bool sleeps = migrations < 0.01 * metrics_operand("context-switches", &facts->inputs);
    if (run->busy_threads < 1 || !restless || sleeps || found(facts, "io-bound"))
        return false;
    buf_puts(&finding->summary, "its threads kept moving between cores");
    buf_printf(&finding->message,
               "Its threads spent only %.0f%% of their time on their most-used core",
               100 * run->affinity_stability);
    if (!isnan(migrations))
        buf_printf(&finding->message, ", and moved %.0f times a second",
                   migrations / facts->time_s);
    buf_puts(&finding->message, ". Each move leaves a warm cache behind.");
    buf_puts(&finding->advice, "Pin them: set OMP_PROC_BIND=true and OMP_PLACES=cores, and launch "
                               "with srun --cpu-bind=cores or mpirun --bind-to core.");
    cite(finding, "affinity_stability", run->affinity_stability);
    cite(finding, "migrations", migrations);
    cite(finding, "busy_threads", known(run->busy_threads));
    return true;
}

static void cost_remote_memory(const struct facts *facts, struct finding *finding)
{
    const struct bandwidth *matrix = facts->matrix;
    int home = bandwidth_find_numa(matrix, facts->run->home_numa);
    int away = bandwidth_find_numa(matrix, facts->run->remote_numa);
    if (home < 0 || away < 0)
        return;
    double local = *bandwidth_cell(matrix, TABLE_ALL_THREADS, home, home);
    double remote = *bandwidth_cell(matrix, TABLE_ALL_THREADS, away, home);
    double slowdown = 1 + facts->run->remote_memory_share * (ratio(local, remote) - 1);
    if (slowdown >= 1.01)
        buf_printf(&finding->message,
                   " That memory copies at %.0f MB/s against %.0f MB/s locally, so streaming "
                   "through its data takes about %.0f%% longer.",
                   remote, local, 100 * (slowdown - 1));
    cite(finding, "local_mb_s", local);
    cite(finding, "remote_mb_s", remote);
    cite(finding, "local_latency_us", *bandwidth_cell(matrix, TABLE_LATENCY, home, home));
    cite(finding, "remote_latency_us", *bandwidth_cell(matrix, TABLE_LATENCY, away, home));
    cite(finding, "memory_slowdown", slowdown);
}

bool rule_remote_memory(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    if (!(run->remote_memory_share >= 0.3) || facts->active < 0.1)
        return false;
    buf_puts(&finding->summary, "much of its memory was on another NUMA node than its threads");
    buf_printf(&finding->message, "%.0f%% of its memory was away from its threads",
               100 * run->remote_memory_share);
    if (run->home_numa >= 0 && run->remote_numa >= 0)
        buf_printf(&finding->message,
                   ": mostly on NUMA node %" PRId64 ", for threads on node %" PRId64,
                   run->remote_numa, run->home_numa);
    buf_putc(&finding->message, '.');
    buf_puts(&finding->advice,
             "Pin threads before they allocate, and let each initialize the data that it will "
             "use. Or run one rank for each NUMA node, under numactl --localalloc or srun "
             "--mem-bind=local.");
    cite(finding, "remote_memory_share", run->remote_memory_share);
    cite(finding, "home_numa", known(run->home_numa));
    cite(finding, "remote_numa", known(run->remote_numa));
    cost_remote_memory(facts, finding);
    return true;
}

static bool is_well_counted(const struct run_counter *counter)
{
    return !isnan(counter->value) && !(counter->coverage < 0.1);
}

static double count_role(const struct run *run, enum counter_role role)
{
    for (size_t i = 0; i < run->n_counters; i++)
        if (counter_role(run->counters[i].name) == role && is_well_counted(&run->counters[i]))
            return run->counters[i].value;
    return NAN;
}

/* NAN where no counter is of that level: misses of an inner cache may never reach memory. */
static double count_last_level_misses(const struct run *run, int *rank)
{
    double misses = NAN;
    *rank = 0;
    for (size_t i = 0; i < run->n_counters; i++) {
        int own = meaning_last_level_rank(run->cpu_family, run->counters[i].name);
        if (own > *rank && is_well_counted(&run->counters[i])) {
            *rank = own;
            misses = run->counters[i].value;
        }
    }
    return misses;
}

bool rule_memory_bound(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    int rank;
    double misses =
        1000 * ratio(count_last_level_misses(run, &rank), count_role(run, ROLE_INSTRUCTIONS));
    /* A job that mostly sleeps misses often because it wakes to cold caches, which is no fault. */
    if (!(misses >= 10) || facts->active < 0.25)
        return false;
    double ipc = metrics_value(facts->metrics, "ipc", &facts->inputs);
    if (!(ipc < 1))
        return false;
    buf_puts(&finding->summary, "it mostly waited for memory");
    buf_printf(&finding->message,
               "It mostly waited for memory: %.0f last-level cache misses in every 1,000 "
               "instructions, and %.2f instructions a cycle.",
               misses, ipc);
    if (rank == MEANING_ASSUMED)
        buf_puts(&finding->message,
                 " This holds only if it ran on an Intel CPU, which the run does not say: "
                 "elsewhere cache-misses counts an inner cache.");
    buf_puts(&finding->advice,
             "Block loops to fit the cache and walk arrays in storage order. More cores on one "
             "socket will add little: spread fewer threads over all sockets "
             "(OMP_PROC_BIND=spread). A lower frequency may save energy at little cost in time.");
    cite(finding, "ipc", ipc);
    cite(finding, "cache_misses_per_1000_instructions", misses);
    return true;
}
