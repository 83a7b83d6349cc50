/* Nodes, GPUs and CPUs that a run held and left idle. */
#include "lib/analysis/rules/rules.h"

/* Below this utilization a GPU was not used, and below the next it was used poorly. */
#define UNUSED_GPU 0.01
#define SLACK_GPU 0.15

bool rule_idle_nodes(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    double nodes = known(MAX(run->nodes, run_covered_nodes(run))), idle = known(run->idle_nodes);
    double working = (double)run_covered_nodes(run) - fmax(idle, 0);
    /* A batch script runs on its first node, and only a launcher takes it to the others. */
    bool confined = run->used_launcher == 0 && working == 1;
    if (confined)
        idle = nodes - 1;
    if (!(idle >= 1) || working < 1 || hardly_ran(facts) || found(facts, "out-of-memory"))
        return false;
    const char *verb = run->state == RUN_RUNNING ? "has used" : "used";
    buf_printf(&finding->summary, "it %s only %.0f of its %.0f nodes", verb, nodes - idle, nodes);
    buf_printf(&finding->message, "It was given %.0f nodes, and %.0f of them did no work.", nodes,
               idle);
    if (confined)
        buf_puts(&finding->message, " Its script ran on the first, and started nothing elsewhere.");
    buf_printf(&finding->advice,
               "Ask for %.0f node%s. Only a program that is written for it, as with MPI, can use "
               "more, and it must be started with srun or mpirun on all of them.",
               nodes - idle, plural(nodes - idle));
    cite(finding, "nodes", nodes);
    cite(finding, "idle_nodes", idle);
    if (confined || !run_lacks_nodes(run))
        cite(finding, SUGGESTED_NODES, nodes - idle);
    return true;
}

/* The share of the nodes in the figures that the findings so far leave to the job. */
static double kept_share(const struct facts *facts)
{
    const struct run *run = facts->run;
    if (!found(facts, "idle-nodes"))
        return 1;
    return 1 - fmax(known(run->idle_nodes), 0) / (double)run_covered_nodes(run);
}

static void advise_on_slack_gpus(const struct facts *facts, struct finding *finding)
{
    buf_puts(&finding->advice,
             run_cpu_share(facts->run) >= 0.8
                 ? "Its CPUs were full, so they hold the GPU back: ask for more CPUs to prepare "
                   "its data, or move more of the work to the GPU."
                 : "Give the GPU more to do at a time: larger batches, more workers that load its "
                   "data, and fewer copies to and from it.");
    buf_puts(&finding->advice, " A small problem may run as fast without one.");
}

bool rule_idle_gpus(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    double gpus = round(known(run->gpus) * kept_share(facts));
    double utilization = run->gpu_utilization * known(run->gpus) / gpus;
    double idle = utilization < UNUSED_GPU ? gpus : known(run->idle_gpus) - known(run->gpus) + gpus;
    bool some_idle = idle >= 1 && idle < gpus, unused = idle >= gpus;
    if (!(gpus >= 1) || isnan(utilization) || (!some_idle && utilization >= SLACK_GPU))
        return false;
    /* Waiting slows all of its GPUs alike. */
    if (found(facts, "out-of-memory") || (was_held_up(facts) && !some_idle))
        return false;

    double nodes = kept_share(facts) * (double)run_covered_nodes(run);
    if (some_idle) {
        buf_printf(&finding->summary, "it used only %.0f of its %.0f GPUs", gpus - idle, gpus);
        buf_printf(&finding->message, "It had %.0f GPUs, and %.0f of them did no work.", gpus,
                   idle);
        buf_printf(&finding->advice,
                   "Ask for %.0f GPU%s, or make it use all: most programs take only the first "
                   "unless they are told otherwise, or have a rank for each.",
                   gpus - idle, plural(gpus - idle));
        cite(finding, SUGGESTED_GPUS, ceil((gpus - idle) / nodes));
    } else if (unused) {
        buf_printf(&finding->summary, "it left its GPU%s idle", plural(gpus));
        buf_printf(&finding->message, "It had %.0f GPU%s, which did no work.", gpus, plural(gpus));
        if (hardly_ran(facts)) {
            buf_puts(&finding->advice, "It hardly ran on its CPUs either. Look for what it waited "
                                       "on, and hold a GPU only while there is work for it.");
        } else {
            buf_puts(&finding->advice,
                     "Check that the program was built for GPUs and is told to use them, and look "
                     "in its output for a fall back to the CPU. If it needs none, ask for none.");
            /* A program that put data there cannot do without it. */
            if (!(run->gpu_peak_memory_bytes > 0))
                cite(finding, SUGGESTED_GPUS, 0);
        }
    } else {
        buf_printf(&finding->summary, "it kept its GPU%s only %.0f%% busy", plural(gpus),
                   100 * utilization);
        buf_printf(&finding->message, "It had %.0f GPU%s, busy for %.0f%% of the time.", gpus,
                   plural(gpus), 100 * utilization);
        advise_on_slack_gpus(facts, finding);
    }
    cite(finding, "gpus", known(run->gpus));
    cite(finding, "idle_gpus", known(run->idle_gpus));
    cite(finding, "gpu_utilization", run->gpu_utilization);
    return true;
}

/* Whether its CPUs are there to feed GPUs, so that their own use says little. */
static bool feeds_gpus(const struct facts *facts)
{
    double utilization = facts->run->gpu_utilization;
    return utilization >= 0.5 || (found(facts, "idle-gpus") && utilization >= UNUSED_GPU);
}

bool rule_serial_phase(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    double nodes = kept_share(facts) * (double)run_covered_nodes(run);
    /* Waiting, as at the start of MPI, is no serial work, and nor is queueing for a CPU. */
    double serial_s = run->serial_s - fmax(run->stalled_s, 0);
    double certain_s = MIN(serial_s - fmax(run->wait_s, 0) / nodes, run->serial_cpu_s);
    /* A thread with more than its share of the work also ends alone. */
    if (threads_are_imbalanced(facts))
        certain_s -= fmax(run->serial_tail_s, 0);
    if (!(certain_s >= MAX(0.25 * facts->time_s, 1) && run->working_cpus >= 1.5 * nodes) ||
        !(facts->given >= 2) || was_held_up(facts) || is_stacked(facts) || is_throttled(facts) ||
        feeds_gpus(facts))
        return false;
    double share = MIN(serial_s / facts->time_s, 1);
    const char *who = nodes > 1 ? "each node" : "it";
    buf_printf(&finding->summary, "%s used just one CPU for %.0f%% of that time", who, 100 * share);
    buf_printf(&finding->message,
               "For %s (%.0f%% of the run) %s kept at most one CPU busy, and in its parallel part "
               "about %.0f.",
               show_duration(serial_s).text, 100 * share, who, run->working_cpus / nodes);
    buf_puts(&finding->advice,
             "Make the serial part parallel, or run it as a small job of its own, before or after "
             "the parallel one (sbatch --dependency=afterok:ID). More CPUs would shorten only "
             "the parallel part.");
    cite(finding, "serial_s", serial_s);
    cite(finding, "serial_share", share);
    cite(finding, "working_cpus", run->working_cpus);
    return true;
}

/* Its busiest part needs its CPUs, however idle they were at other times. */
static double needed_cpus(const struct facts *facts)
{
    const struct run *run = facts->run;
    double per_core = fmax(run->threads_per_core, 1);
    double on_average =
        run->idle_cpus >= 0 ? facts->given - run->idle_cpus : ceil(facts->active - 0.1);
    return fmax(on_average, ceil(run->working_cpus - 0.25) * per_core);
}

bool rule_idle_cpus(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    double given = round(facts->given * kept_share(facts)), utilization = facts->active / given;
    bool asleep = hardly_ran(facts);
    double needed = asleep ? 0 : fmax(needed_cpus(facts), 1);
    /* Without placement, half the CPUs may be the second threads of busy cores. */
    bool idle = needed <= 0.75 * given &&
                (run->idle_cpus >= 0 ? utilization < 0.8 : given >= 2 && utilization < 0.4);
    /* In these cases asking for fewer CPUs is the wrong remedy. */
    if (!idle || facts->wanted >= 0.8 * given || is_stacked(facts) || is_throttled(facts) ||
        was_held_up(facts) || feeds_gpus(facts))
        return false;

    const char *where = given < facts->given ? " on the nodes that it used"
                        : run_lacks_nodes(run) && run->used_launcher != 0 ? " on the measured nodes"
                                                                          : "";
    if (asleep) {
        buf_puts(&finding->summary, "it hardly ran");
        buf_printf(&finding->message, "It was given %.0f CPU%s and computed for only %s.", given,
                   plural(given), show_duration(run->cpu_s).text);
        buf_puts(&finding->advice, "It hardly ran. Look for what it waited on: input, a file "
                                   "system, a licence, a lock or another job.");
    } else {
        buf_printf(&finding->summary, "it kept only %s of its %.0f CPUs%s busy",
                   show_mean_count(facts->active).text, given, where);
        buf_printf(&finding->message,
                   "It was given %.0f CPUs%s and kept %.1f busy on average (%.0f%%).", given, where,
                   facts->active, 100 * utilization);
        buf_printf(&finding->advice,
                   "Ask for %.0f CPU%s, or make it use all %.0f: set OMP_NUM_THREADS to the CPUs "
                   "of each rank, and start MPI programs with srun or mpirun.",
                   needed, plural(needed), given);
        cite(finding, SUGGESTED_CPUS, needed);
    }
    cite(finding, "cpu_count", facts->given);
    cite(finding, "idle_cpus", known(run->idle_cpus));
    cite(finding, "active_threads", facts->active);
    cite(finding, "cpu_utilization", facts->utilization);
    cite(finding, "wasted_core_s", run_waste(run).core_s);
    return true;
}
