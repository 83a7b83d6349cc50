/* CPUs that a run held and left idle. */
#include "lib/analysis/findings.h"
#include "lib/analysis/rules/rules.h"

bool rule_idle_cpus(const struct facts *facts, struct finding *finding)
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
