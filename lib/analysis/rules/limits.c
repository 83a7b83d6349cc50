/* Memory and time, against what the run asked for. */
#include "lib/analysis/rules/rules.h"
#include "lib/analysis/sbatch.h"

#define MIB 0x1p20
#define GIB 0x1p30

static double round_memory(double bytes)
{
    double step = bytes > 900 * MIB ? GIB : 100 * MIB;
    return ceil(bytes / step) * step;
}

static const char *on_each_node(const struct run *run)
{
    return run->nodes > 1 ? " on each node" : "";
}

static void add_kills(struct buf *text, const struct run *run)
{
    if (run->oom_kills > 1)
        buf_printf(text, "%.0f of its processes were", known(run->oom_kills));
    else
        buf_puts(text, "one of its processes was");
    buf_puts(text, " killed for want of memory");
}

bool rule_out_of_memory(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    bool fatal = run->outcome == OUTCOME_OUT_OF_MEMORY;
    if (!fatal && run->oom_kills <= 0)
        return false;
    double limit = run_node_memory_limit(run), peak = run_node_peak_memory(run);
    /* More memory for the job does not help a step that has a smaller limit of its own. */
    bool other_limit = peak < 0.5 * limit && !run_peak_is_lower_bound(run);

    if (fatal && limit > 0 && !other_limit)
        buf_printf(&finding->summary, "it needed more than the %s that it had%s",
                   show_bytes(limit).text, on_each_node(run));
    else
        add_kills(&finding->summary, run);
    if (fatal) {
        buf_puts(&finding->message, "It was killed for want of memory.");
    } else {
        buf_puts(&finding->message, "It went on after ");
        add_kills(&finding->message, run);
        buf_puts(&finding->message, ", so its results may be incomplete.");
    }
    if (limit > 0)
        buf_printf(&finding->message, " Its limit was %s%s.", show_bytes(limit).text,
                   on_each_node(run));
    if (peak > 0)
        buf_printf(&finding->message, " It had come to use %s%s.",
                   run_peak_is_lower_bound(run) ? "at least " : "", show_bytes(peak).text);

    if (other_limit) {
        buf_puts(&finding->advice,
                 "The job's own limit was not reached. Raise that of the step (srun --mem or "
                 "--mem-per-cpu) or container. If there is none, the node ran out: tell an admin.");
    } else if (limit > 0) {
        buf_printf(&finding->advice,
                   "Ask for more memory, such as %s%s; the next run's peak will show how much it "
                   "needs. If no node has that much, spread the data over more nodes.",
                   show_bytes(round_memory(2 * limit)).text, on_each_node(run));
        cite(finding, SUGGESTED_MEMORY, round_memory(2 * limit));
    } else {
        buf_puts(&finding->advice, "Ask for more memory, or spread the data over more nodes.");
    }
    cite(finding, "oom_kills", known(run->oom_kills));
    cite(finding, "memory_limit_bytes", run->memory_limit_bytes);
    cite(finding, "peak_memory_bytes", run->peak_memory_bytes);
    return true;
}

bool rule_time_limit(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    if (run->outcome != OUTCOME_TIMEOUT)
        return false;
    buf_puts(&finding->message, "The scheduler ended it at its time limit");
    if (run->time_limit_s > 0)
        buf_printf(&finding->message, " of %s", show_duration(run->time_limit_s).text);
    buf_putc(&finding->message, '.');

    if (hung(facts) || hardly_ran(facts)) {
        buf_puts(&finding->summary, hung(facts) ? "it had stopped working" : "it hardly ran");
        buf_puts(&finding->advice, "More time is unlikely to help, since it was doing no work. "
                                   "Find what it was waiting for.");
    } else {
        double had_s = fmax(run->time_limit_s, run->runtime_s),
               next_s = sbatch_round_time(2 * had_s);
        buf_puts(&finding->summary, "it had not finished its work");
        buf_puts(&finding->advice, "Ask for more time");
        if (next_s > 0) {
            buf_printf(&finding->advice, ", such as %s", show_duration(next_s).text);
            cite(finding, SUGGESTED_TIME, next_s);
        }
        buf_puts(&finding->advice, ". If the queue allows no more, let it write checkpoints and "
                                   "go on from the last one in another job.");
    }
    cite(finding, "time_limit_s", run->time_limit_s);
    cite(finding, "runtime_s", run->runtime_s);
    cite(finding, "active_threads", facts->active);
    return true;
}

/* A run that was cut short, or still runs, may not have come to its peak. */
static bool reached_its_peak(const struct facts *facts)
{
    const struct run *run = facts->run;
    return run->state == RUN_FINISHED && !run_failed(run) && run->oom_kills <= 0 && !hung(facts);
}

bool rule_unused_memory(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    double limit = run_node_memory_limit(run), peak = run_node_peak_memory(run);
    if (!(peak < 0.25 * limit && limit - peak >= GIB) || !reached_its_peak(facts))
        return false;
    /* Other nodes may have needed more, and spare memory is file cache for a job that reads. */
    if ((run_lacks_nodes(run) && run->used_launcher != 0) || found(facts, "io-bound"))
        return false;
    /* Nobody else could have used the memory of nodes whose CPUs it filled. */
    if (run_held_nodes(run) && run_cpu_share(run) >= 0.75)
        return false;

    bool bound = run_peak_is_lower_bound(run);
    double enough = round_memory(peak * (bound ? 2 : 1.25) + 50 * MIB);
    buf_printf(&finding->summary, "it used only %s of the %s of memory that it had%s",
               show_bytes(peak).text, show_bytes(limit).text, on_each_node(run));
    buf_printf(&finding->message, "It had %s of memory%s, and %s %s (%s).", show_bytes(limit).text,
               on_each_node(run), bound ? "was never seen to use over" : "never used more than",
               show_bytes(peak).text, show_percent(peak / limit).text);
    buf_printf(&finding->advice, "Ask for %s%s. A smaller job starts sooner.%s",
               show_bytes(enough).text, on_each_node(run),
               run->array_job_id ? " First check that the array's other tasks need no more." : "");
    cite(finding, "memory_limit_bytes", run->memory_limit_bytes);
    cite(finding, "peak_memory_bytes", run->peak_memory_bytes);
    cite(finding, SUGGESTED_MEMORY, enough);
    return true;
}
