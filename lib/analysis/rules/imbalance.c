/* Work that was shared unevenly. */
#include <inttypes.h>

#include "lib/analysis/rules/rules.h"

static bool imbalance_of_nodes(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    /* Nodes that were given different numbers of CPUs differ in CPU time, but leave none idle. */
    if (!(run->node_imbalance >= 1.25 && facts->utilization * (1 - spinning_share(run)) < 0.85) ||
        found(facts, "idle-nodes") || found(facts, "slow-node") || hardly_ran(facts))
        return false;
    buf_puts(&finding->summary, "its nodes had uneven shares of the work");
    buf_printf(&finding->message,
               "The busiest of its %" PRId64 " nodes worked %.2f times as long as their mean.",
               run->merged_nodes, run->node_imbalance);
    buf_puts(&finding->advice, "Start as many ranks on each node (srun --ntasks-per-node=N), and "
                               "repartition the ranks' domains so that they have equal work.");
    cite(finding, "node_imbalance", run->node_imbalance);
    cite(finding, "cpu_utilization", facts->utilization);
    return true;
}

bool threads_are_imbalanced(const struct facts *facts)
{
    const struct run *run = facts->run;
    /* A thread that spins has run out of work too. */
    double working = facts->wanted * (1 - spinning_share(run));
    double busy = known(run->busy_threads), busiest = working / busy * run->imbalance;
    /* Programs that ran one after another also differ in CPU time. Imbalance is one thread working
     * throughout, beside others that have run out of work, and not just out of CPUs. */
    return busy >= 2 && run->imbalance >= 1.25 && busiest >= 0.8 && facts->wanted >= 1.05 &&
           working < 0.85 * fmin(busy, facts->given) && !is_stacked(facts);
}

bool rule_imbalance(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    /* The thread that runs a serial phase is the busiest for that reason. */
    if (found(facts, "serial-phase") || was_held_up(facts))
        return false;
    if (imbalance_of_nodes(facts, finding))
        return true;
    if (!threads_are_imbalanced(facts))
        return false;
    double busy = known(run->busy_threads);
    buf_puts(&finding->summary, "its threads had uneven shares of the work");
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
