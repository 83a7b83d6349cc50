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
