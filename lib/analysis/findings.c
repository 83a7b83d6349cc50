#include "lib/analysis/findings.h"

#include <inttypes.h>

#include "lib/analysis/placement.h"
#include "lib/events/meaning.h"
#include "lib/runs/figures.h"

/* Comparisons with NAN are false, so each rule asks whether its fault is present, and an
 * unmeasured input answers no. */
struct facts {
    const struct run *run;
    const struct metrics *metrics;
    const struct bandwidth *matrix;
    struct metric_inputs inputs;
    double time_s;      /* during which CPU time was measured */
    double given;       /* CPUs */
    double active;      /* the mean number of threads running */
    double wanted;      /* the mean number running or waiting for a CPU */
    double utilization; /* of the CPUs given */
    double foreign;     /* the share of those CPUs that others used */
};

struct finding {
    struct buf message, advice;
    json_t *evidence;
};

static double known(int64_t integer)
{
    return integer >= 0 ? (double)integer : NAN;
}

static const char *plural(double count)
{
    return count == 1 ? "" : "s";
}

static void cite(struct finding *finding, const char *name, double value)
{
    json_put(finding->evidence, name, json_exact(value));
}

static struct facts gather(const struct run *run)
{
    struct metric_inputs inputs = run_inputs(run);
    struct facts facts = {run, .inputs = inputs, .time_s = inputs.runtime_s,
                          .given = inputs.cpu_count};
    facts.active = ratio(run->cpu_s, facts.time_s);
    facts.wanted = ratio(run->cpu_s + fmax(run->wait_s, 0), facts.time_s);
    facts.utilization = facts.active / facts.given;
    facts.foreign = run->foreign_cpu_s / (facts.given * facts.time_s);
    return facts;
}

static bool is_throttled(const struct facts *facts)
{
    return facts->run->throttled_s >= 0.05 * facts->time_s;
}

static bool is_stacked(const struct facts *facts)
{
    const struct run *run = facts->run;
    /* Spreading the threads would not help where others fill the CPUs. Stored runs may count a CPU
     * as idle although others were using it. */
    double free_cpus = facts->given * (1 - facts->utilization - facts->foreign);
    bool crowded = facts->foreign >= 0.8 || (run->idle_cpus > 0 && free_cpus < 0.5);
    return run->stacked_share >= STACKED_SHARE && !crowded && !is_throttled(facts);
}

static bool stacked_threads(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    if (!is_stacked(facts))
        return false;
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

static bool idle_cpus(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    /* Without placement, half the CPUs may be the second threads of busy cores. */
    bool idle = run->idle_cpus >= 0
                    ? run->idle_cpus >= 0.25 * facts->given && facts->utilization < 0.8
                    : facts->given >= 2 && facts->utilization < 0.4;
    /* In these cases asking for fewer CPUs is the wrong remedy. */
    if (!idle || facts->wanted >= 0.8 * facts->given || is_stacked(facts) || is_throttled(facts) ||
        run->gpu_utilization >= 0.5)
        return false;
    buf_printf(&finding->message, "It was given %.0f CPU%s and kept %.1f busy on average (%.0f%%).",
               facts->given, plural(facts->given), facts->active, 100 * facts->utilization);
    double needed = run->idle_cpus >= 0 ? facts->given - run->idle_cpus : ceil(facts->active);
    if (facts->active < 0.1 || needed < 1)
        buf_puts(&finding->advice, "It hardly ran. Look for what it waited on: input, a file "
                                   "system, a licence, a lock or another job.");
    else
        buf_printf(&finding->advice,
                   "Ask for %.0f CPU%s, or make it use all %.0f: set OMP_NUM_THREADS to the CPUs "
                   "of each rank, and start MPI programs with srun or mpirun.",
                   needed, plural(needed), facts->given);
    cite(finding, "cpu_count", facts->given);
    cite(finding, "idle_cpus", known(run->idle_cpus));
    cite(finding, "active_threads", facts->active);
    cite(finding, "cpu_utilization", facts->utilization);
    cite(finding, "wasted_core_s", run_waste(run).core_s);
    return true;
}

static bool migrating_threads(const struct facts *facts, struct finding *finding)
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
    if (run->busy_threads < 1 || !restless || sleeps)
        return false;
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

static bool imbalance_of_nodes(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    /* Nodes that were given different numbers of CPUs differ in CPU time, but leave none idle. */
    if (!(run->node_imbalance >= 1.25 && facts->utilization < 0.85))
        return false;
    buf_printf(&finding->message,
               "The busiest of its %" PRId64 " nodes worked %.2f times as long as their mean.",
               run->merged_nodes, run->node_imbalance);
    buf_puts(&finding->advice, "Start as many ranks on each node (srun --ntasks-per-node=N), and "
                               "repartition the ranks' domains so that they have equal work.");
    cite(finding, "node_imbalance", run->node_imbalance);
    cite(finding, "cpu_utilization", facts->utilization);
    return true;
}

static bool imbalance(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    if (imbalance_of_nodes(facts, finding))
        return true;
    double busy = known(run->busy_threads), busiest = facts->wanted / busy * run->imbalance;
    /* Programs that ran one after another also differ in CPU time. Imbalance is one thread working
     * throughout, beside others that have run out of work, and not just out of CPUs. */
    if (!(busy >= 2 && run->imbalance >= 1.25 && busiest >= 0.8 && facts->wanted >= 1.05 &&
          facts->wanted < 0.85 * fmin(busy, facts->given)) ||
        is_stacked(facts))
        return false;
    buf_printf(&finding->message,
               "The busiest of its %.0f busy threads worked %.2f times as long as their mean. "
               "Even shares would save up to %.0f%% of the runtime.",
               busy, run->imbalance, 100 * (1 - 1 / run->imbalance));
    buf_puts(&finding->advice,
             "Share the work evenly: use schedule(dynamic) or schedule(guided) on uneven OpenMP "
             "loops, repartition the ranks' domains, and move serial work off the first thread.");
    cite(finding, "imbalance", run->imbalance);
    cite(finding, "busy_threads", busy);
    cite(finding, "active_threads", facts->active);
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

static bool remote_memory(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    if (!(run->remote_memory_share >= 0.3) || facts->active < 0.1)
        return false;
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

static bool memory_bound(const struct facts *facts, struct finding *finding)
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

static bool throttled(const struct facts *facts, struct finding *finding)
{
    if (!is_throttled(facts))
        return false;
    buf_printf(&finding->message,
               "Its cgroup's CPU quota held it back for %.1f s, summed over CPUs, in a run of "
               "%.1f s.",
               facts->run->throttled_s, facts->run->runtime_s);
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

static bool noisy_neighbour(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    if (!was_held_up_by_others(facts) || is_throttled(facts))
        return false;
    buf_puts(&finding->message, "Other processes ran ");
    if (isnan(run->foreign_cpu_s))
        buf_puts(&finding->message, "on its CPUs");
    else
        buf_printf(&finding->message, "for %.1f s on its CPUs (%.0f%% of them)", run->foreign_cpu_s,
                   100 * facts->foreign);
    if (!isnan(run->wait_s))
        buf_printf(&finding->message, ", and its threads waited %.1f s for a CPU", run->wait_s);
    buf_putc(&finding->message, '.');
    buf_puts(&finding->advice,
             "Ask for CPUs of its own (srun --exclusive, without --oversubscribe). An admin can "
             "confine each job to its CPUs (ConstrainCores=yes) and look for stray processes.");
    cite(finding, "foreign_cpu_s", run->foreign_cpu_s);
    cite(finding, "foreign_share", facts->foreign);
    cite(finding, "wait_s", run->wait_s);
    return true;
}

static bool slower_than_usual(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    double factor = ratio(run->runtime_s, run->usual_runtime_s);
    double excess_s = run->runtime_s - run->usual_runtime_s;
    if (run->usual_runs < 3 || !(factor >= 1.2) || excess_s < 0.5 ||
        !(excess_s > 3 * run->usual_runtime_stddev_s))
        return false;
    buf_printf(&finding->message,
               "It %s %.1f s, %.0f%% longer than the usual %.1f s of %" PRId64
               " earlier runs with the same configuration.",
               run->state == RUN_RUNNING ? "has already taken" : "took", run->runtime_s,
               100 * (factor - 1), run->usual_runtime_s, run->usual_runs);
    buf_puts(&finding->advice,
             "Compare it with an earlier run: more instructions mean more work, a lower frequency "
             "or IPC means a slower node, and lower utilization means waiting. If the input "
             "differs, tag each run with its problem size.");
    cite(finding, "runtime_s", run->runtime_s);
    cite(finding, "usual_runtime_s", run->usual_runtime_s);
    cite(finding, "usual_runtime_stddev_s", run->usual_runtime_stddev_s);
    cite(finding, "usual_runs", known(run->usual_runs));
    if (run->usual_unknown_outcomes > 0) {
        buf_puts(&finding->message, " Whether those succeeded is not known.");
        cite(finding, "usual_unknown_outcomes", known(run->usual_unknown_outcomes));
    }
    return true;
}

/* Causes go before their symptoms. A rule writes to its finding only if it returns true. */
static const struct {
    const char *code;
    bool (*applies)(const struct facts *facts, struct finding *finding);
    double shortest_s; /* below this, start-up or chance could look like the fault */
} rules[] = {
    {"throttled", throttled, 0.5},
    {"stacked-threads", stacked_threads, 0.5},
    {"noisy-neighbour", noisy_neighbour, 1},
    {"idle-cpus", idle_cpus, 1},
    {"imbalance", imbalance, 1},
    {"migrating-threads", migrating_threads, 0.5},
    {"remote-memory", remote_memory, 0.5},
    {"memory-bound", memory_bound, 0.5},
    {"slower-than-usual", slower_than_usual, 0},
};

json_t *findings_json(const struct run *run, const struct metrics *metrics,
                      const struct bandwidth *matrix)
{
    json_t *list = json_array();
    struct facts facts = gather(run);
    facts.metrics = metrics;
    facts.matrix = matrix;

    struct finding finding = {.evidence = json_object()};
    for (size_t i = 0; i < ARRAY_LEN(rules); i++) {
        if (!(facts.time_s >= rules[i].shortest_s) || !rules[i].applies(&facts, &finding))
            continue;
        json_array_append_new(list,
                              json_pack("{ss ss ss so}", "code", rules[i].code, "message",
                                        buf_text(&finding.message), "advice",
                                        buf_text(&finding.advice), "evidence", finding.evidence));
        buf_release(&finding.message);
        buf_release(&finding.advice);
        finding.evidence = json_object();
    }
    json_decref(finding.evidence);
    return list;
}

struct waste run_waste(const struct run *run)
{
    struct facts facts = gather(run);
    double unused = facts.utilization > 1 ? 0 : 1 - facts.utilization;
    double energy_j = add_measured(run->energy_j[DOMAIN_PACKAGE], run->energy_j[DOMAIN_DRAM]);
    return (struct waste){
        .core_s = unused * facts.given * facts.time_s,
        .energy_j = unused * (isnan(energy_j) ? run->energy_j[DOMAIN_NODE] : energy_j),
    };
}
