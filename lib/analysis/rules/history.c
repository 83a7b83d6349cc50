/* A run against earlier ones. */
#include <inttypes.h>

#include "lib/analysis/rules/rules.h"

bool rule_slower_than_usual(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    double factor = ratio(run->runtime_s, run->usual_runtime_s);
    double excess_s = run->runtime_s - run->usual_runtime_s;
    if (run->usual_runs < 3 || !(factor >= 1.2) || excess_s < 0.5 ||
        !(excess_s > 3 * run->usual_runtime_stddev_s))
        return false;
    buf_printf(&finding->summary, "that is %.0f%% longer than usual", 100 * (factor - 1));
    buf_printf(&finding->message,
               "It %s %s, %.0f%% longer than the usual %s of %" PRId64
               " earlier runs with the same configuration.",
               run->state == RUN_RUNNING ? "has already taken" : "took",
               show_duration(run->runtime_s).text, 100 * (factor - 1),
               show_duration(run->usual_runtime_s).text, run->usual_runs);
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
