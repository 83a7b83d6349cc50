/* Runs whose threads were asleep or blocked. */
#include "lib/analysis/phases.h"
#include "lib/analysis/rules/rules.h"

#define HEAVY_IO_BYTES_PER_S 10e6 /* on each node */

static double node_time(const struct facts *facts)
{
    return facts->time_s * (double)run_covered_nodes(facts->run);
}

static double moved_bytes(const struct run *run)
{
    return add_measured(run->read_bytes, run->write_bytes);
}

bool hardly_ran(const struct facts *facts)
{
    const struct run *run = facts->run;
    return facts->wanted < 2 * WORKING_SHARE && !(run->gpu_utilization >= WORKING_SHARE) &&
           !(run->io_wait_s >= WORKING_SHARE * facts->time_s) &&
           !(moved_bytes(run) >= WORKING_BYTES_PER_S * facts->time_s);
}

static double stall_offset_s(const struct run *run)
{
    return run->stall_start_us && run->start_us
               ? MAX((double)(run->stall_start_us - run->start_us) / US_PER_S, 0)
               : NAN;
}

/* The samples around a run's end also hold the work of ending it. */
static bool stall_reaches_end(const struct run *run)
{
    double after_s = run->runtime_s - stall_offset_s(run) - run->stalled_s;
    return after_s <= MAX(run->state == RUN_RUNNING ? 2 : 0.75, 0.02 * run->runtime_s);
}

bool hung(const struct facts *facts)
{
    const json_t *stall = findings_find(facts->found, "stalled");
    return stall &&
           (stall_reaches_end(facts->run) || nested_figure(stall, "evidence", "mpi_stall_s") > 0);
}

bool was_held_up(const struct facts *facts)
{
    return found(facts, "out-of-memory") || found(facts, "stalled") || found(facts, "io-bound");
}

static const char *advice_on_stall(const struct facts *facts)
{
    if (!stall_reaches_end(facts->run))
        return "Look in its output for what it waited on then: a file system, a licence, a lock, "
               "a download or a sleep in the script. A job that was suspended looks the same.";
    if (found(facts, "out-of-memory"))
        return "The other processes probably waited for the one that was killed. Start them with "
               "srun --kill-on-bad-exit, so that they end with it.";
    return "See where its output stops. Look for a deadlock, a process that died while others "
           "wait for it, a prompt for input, or a file system that does not answer. While it "
           "hangs, gdb -p PID shows where.";
}

bool rule_stalled(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    double stalled_s = run->stalled_s, share = stalled_s / facts->time_s;
    if (found(facts, "stalled") ||
        !(stalled_s >= 1.5 && (share >= 0.25 || stalled_s >= LONG_STALL_S)))
        return false;
    /* A run that never got going is a sleeper, and one that got no CPU was ready to work. */
    double work_s =
        run->cpu_s + fmax(run->io_wait_s, 0) + fmax(run->gpu_utilization, 0) * facts->time_s;
    double starved_s = fmax(run->wait_s - 3 * run->cpu_s, 0);
    if (!(work_s >= 0.5) || facts->time_s - stalled_s < 0.5 || starved_s >= 0.8 * stalled_s)
        return false;

    struct shown length = show_duration(stalled_s), before = show_duration(stall_offset_s(run));
    if (stall_reaches_end(run)) {
        const char *verb = run->state == RUN_RUNNING ? "has done" : "did";
        buf_printf(&finding->summary, "it %s nothing for the last %s", verb, length.text);
        buf_printf(&finding->message, "It stopped working after %s, and %s nothing for the %s",
                   before.text, verb, length.text);
        buf_puts(&finding->message, run->state == RUN_RUNNING ? " since" : " that followed");
    } else {
        buf_printf(&finding->summary, "it did nothing for %s of that time", length.text);
        buf_printf(&finding->message, "It did nothing for %s", length.text);
        if (stall_offset_s(run) >= 1)
            buf_printf(&finding->message, ", from %s after its start", before.text);
        else if (stall_offset_s(run) >= 0)
            buf_puts(&finding->message, " at its start");
    }
    buf_printf(&finding->message, " (%.0f%% of the run).", 100 * MIN(share, 1));
    buf_puts(&finding->advice, advice_on_stall(facts));
    cite(finding, "stalled_s", stalled_s);
    cite(finding, "stalled_after_s", stall_offset_s(run));
    cite(finding, "cpu_s", run->cpu_s);
    return true;
}

static void describe_io(const struct facts *facts, struct buf *text)
{
    const struct run *run = facts->run;
    if (isnan(run->read_bytes + run->write_bytes))
        return;
    buf_printf(text, " It read %s and wrote %s, at %s a second.", show_bytes(run->read_bytes).text,
               show_bytes(run->write_bytes).text,
               show_bytes(moved_bytes(run) / facts->time_s).text);
}

bool rule_io_bound(const struct facts *facts, struct finding *finding)
{
    const struct run *run = facts->run;
    /* Close to its memory limit, a job reads its own program again and again. */
    if (found(facts, "out-of-memory") || run->gpu_utilization >= 0.5 || run_cpu_share(run) >= 0.8)
        return false;
    double share = run->io_wait_s / (run->io_wait_s + run->cpu_s);
    /* Time that it lost to others on its CPUs was neither kind of work. */
    double own_s = MAX(node_time(facts) - fmax(run->wait_s, 0), 0.2 * node_time(facts));
    bool heavy = moved_bytes(run) >= HEAVY_IO_BYTES_PER_S * node_time(facts);
    /* Much of the I/O of a thread that mostly queues for a CPU is done meanwhile, and never blocks
     * it. */
    bool starved = run->wait_s >= 2 * (run->io_wait_s + run->cpu_s);
    bool blocked =
        (share >= 0.3 && run->io_wait_s >= 0.25 * own_s) || (starved && heavy && share >= 0.1);
    /* The kernel does not count every wait for a network file system or a journal as one for I/O.
     */
    bool streaming = heavy && run->cpu_s + fmax(run->wait_s, 0) < 0.5 * node_time(facts) &&
                     !(run->stalled_s >= 0.25 * facts->time_s);
    if (!blocked && !streaming)
        return false;
    if (blocked) {
        buf_printf(&finding->summary, "it spent %.0f%% of its working time waiting for storage",
                   100 * share);
        buf_printf(&finding->message, "Its threads waited for storage for %s, and computed for %s.",
                   show_duration(run->io_wait_s).text, show_duration(run->cpu_s).text);
    } else {
        buf_puts(&finding->summary, "it mostly moved data, and computed little");
        buf_printf(&finding->message, "It computed for only %s, and moved data meanwhile.",
                   show_duration(run->cpu_s).text);
    }
    describe_io(facts, &finding->message);
    buf_puts(
        &finding->advice,
        starved ? "It waited still longer for a CPU, but storage will hold it back once it has one."
                : "Storage sets its pace, so more CPUs will not help.");
    buf_puts(&finding->advice,
             " Work on the node's own disk or "
             "the fastest scratch space, read and write in large blocks and few files, and sync "
             "or write output less often.");
    cite(finding, "io_wait_s", run->io_wait_s);
    cite(finding, "cpu_s", run->cpu_s);
    cite(finding, "read_bytes", run->read_bytes);
    cite(finding, "write_bytes", run->write_bytes);
    return true;
}
