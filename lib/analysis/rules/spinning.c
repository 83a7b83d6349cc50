/* Runs whose CPUs look busy while they wait in MPI or in a threading runtime. */
#include <inttypes.h>

#include "lib/analysis/rules/rules.h"
#include "lib/profile/run_profile.h"

/* Of the CPU time. The share must be LIKELY by the samples, and SURE even if they mislead. */
#define LIKELY 0.25
#define SURE 0.15

#define LOST_CPUS 0.2 /* time waiting for a CPU, over CPU time */
#define UNEVEN 1.25

static double margin_of(const struct run *run, double share)
{
    return profile_margin(share, run_independent_samples(run));
}

static bool is_large(const struct run *run, double share)
{
    return run->profile_samples >= PROFILE_ENOUGH_SAMPLES && share >= LIKELY &&
           share - margin_of(run, share) >= SURE;
}

static void cite_samples(struct finding *finding, const struct run *run, const char *name,
                         double share)
{
    cite(finding, name, share);
    cite(finding, "margin", margin_of(run, share));
    cite(finding, "samples", (double)run->profile_samples);
}

/* One that is kept off its CPU makes all the others wait, however evenly they share the work. That
 * is no fault of the program, and the rules on contention name its cause. */
static bool is_due_to_lost_cpus(const struct run *run, double spinning_s)
{
    return run->wait_s >= spinning_s / 2 && run->imbalance < UNEVEN &&
           !(run->node_imbalance >= UNEVEN);
}

static void advise_on_lost_cpus(const struct run *run, struct finding *finding)
{
    if (!(run->wait_s >= LOST_CPUS * run->cpu_s))
        return;
    buf_printf(&finding->advice,
               "Its threads also waited %s for a CPU, and each such wait holds up the others. "
               "Give each one a core of its own first. The rest applies if they still wait then. ",
               show_duration(run->wait_s).text);
    cite(finding, "wait_s", run->wait_s);
}

double spinning_share(const struct run *run)
{
    double share = (run->mpi_s + run->threading_s) / run->cpu_s;
    return run->profile_samples >= PROFILE_ENOUGH_SAMPLES && share > 0 ? MIN(share, 1) : 0;
}

bool rule_stalled_in_mpi(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    double stalled_s = run->mpi_stall_s, share = stalled_s / facts->time_s;
    /* A benchmark of the network never leaves MPI either, but it comes to an end. A launcher may
     * sleep for seconds as it ends the ranks, so the longer stall is the one to tell. */
    if (run->stalled_s > stalled_s || run->outcome == OUTCOME_COMPLETED ||
        run->profile_samples < PROFILE_ENOUGH_SAMPLES ||
        !(stalled_s >= 1.5 && (share >= 0.25 || stalled_s >= LONG_STALL_S)))
        return false;
    const char *verb = run->state == RUN_RUNNING ? "has left" : "left";
    struct shown length = show_duration(stalled_s);
    buf_printf(&finding->summary, "none of its ranks %s MPI in the last %s", verb, length.text);
    buf_printf(&finding->message,
               "None of its running ranks %s MPI in the last %s (%.0f%% of the run). Their CPUs "
               "look busy because a rank spins while it waits.",
               verb, length.text, 100 * MIN(share, 1));
    buf_puts(&finding->advice,
             "This is what a deadlock looks like. Look for a receive without its send, a "
             "collective that some rank does not call, or a rank that died or is blocked. While "
             "it hangs, gdb -p PID -batch -ex bt shows each rank's call.");
    cite(finding, "mpi_stall_s", stalled_s);
    cite(finding, "mpi_share", run->mpi_s / run->cpu_s);
    cite(finding, "samples", (double)run->profile_samples);
    return true;
}

/* Appends "rank 0", "ranks 0-3,8" or "pid 1234". */
static void add_ranks(struct buf *out, const char *list)
{
    bool numbered = !strstr(list, "pid");
    buf_printf(out, "%s%s", !numbered ? "" : strpbrk(list, ",-") ? "ranks " : "rank ", list);
}

bool rule_mpi_wait(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    double share = run->mpi_s / run->cpu_s;
    if (!is_large(run, share) || hung(facts) || is_due_to_lost_cpus(run, run->mpi_s))
        return false;
    bool awaited = run->least_mpi_ranks && run->least_mpi_share <= share / 2;
    buf_printf(&finding->summary, "it spent %.0f%% of its CPU time in MPI", 100 * share);
    buf_printf(&finding->message,
               "Its ranks spent %.0f%% of their CPU time in MPI, give or take %.0f points.",
               100 * share, ceil(100 * margin_of(run, share)));
    advise_on_lost_cpus(run, finding);
    if (awaited) {
        buf_puts(&finding->summary, ", waiting for ");
        add_ranks(&finding->summary, run->least_mpi_ranks);
        buf_puts(&finding->message, " The others wait for ");
        add_ranks(&finding->message, run->least_mpi_ranks);
        buf_printf(&finding->message, ", where MPI took only %.0f%%.", 100 * run->least_mpi_share);
        buf_puts(&finding->advice,
                 "Share the work evenly among the ranks: turn on the program's load balancing, or "
                 "change how it divides its domain. Until then, fewer ranks may be as fast.");
        json_put(finding->evidence, "awaited_ranks", json_text(run->least_mpi_ranks));
        cite(finding, "awaited_mpi_share", run->least_mpi_share);
    } else {
        buf_puts(&finding->message, " No rank stands out as the one that the others wait for.");
        if (run_lacks_nodes(run))
            buf_puts(&finding->message, " It may be on one of the job's other nodes.");
        buf_puts(&finding->advice,
                 "There is too little work between messages, or the slowest rank keeps changing. "
                 "Try fewer ranks or a larger problem, and check that MPI uses the fast network.");
    }
    cite_samples(finding, run, "mpi_share", share);
    return true;
}

bool rule_thread_wait(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    double share = run->threading_s / run->cpu_s;
    if (!is_large(run, share) || hung(facts) || is_due_to_lost_cpus(run, run->threading_s))
        return false;
    buf_printf(&finding->summary,
               "its threads spent %.0f%% of their CPU time waiting for each other", 100 * share);
    buf_printf(&finding->message,
               "Its threads spent %.0f%% of their CPU time in OpenMP barriers and in locks, give "
               "or take %.0f points.",
               100 * share, ceil(100 * margin_of(run, share)));
    advise_on_lost_cpus(run, finding);
    if (run->imbalance >= UNEVEN) {
        buf_printf(&finding->message, " The busiest did %.2f times the mean work.", run->imbalance);
        buf_puts(&finding->advice,
                 "Use schedule(dynamic) or schedule(guided) on uneven loops, and "
                 "shorten serial parts. Until then, fewer threads may be as fast.");
        cite(finding, "imbalance", run->imbalance);
    } else {
        buf_puts(&finding->advice,
                 "Give each parallel region more work, replace critical sections and locks by "
                 "reductions or private copies, or use fewer threads.");
    }
    cite_samples(finding, run, "threading_share", share);
    return true;
}
