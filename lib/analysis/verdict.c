#include "lib/analysis/verdict.h"

#include <inttypes.h>
#include <signal.h>

#include "lib/analysis/findings.h"
#include "lib/analysis/sbatch.h"
#include "lib/runs/figures.h"
#include "lib/text/answer.h"

/* Shells, schedulers and coretally all give 128 plus the signal that ended a program. */
static const char *signal_in(int64_t exit_code)
{
    static const char *const names[] = {
        [SIGINT] = " (SIGINT)",   [SIGILL] = " (SIGILL)",   [SIGABRT] = " (SIGABRT)",
        [SIGBUS] = " (SIGBUS)",   [SIGFPE] = " (SIGFPE)",   [SIGKILL] = " (SIGKILL)",
        [SIGSEGV] = " (SIGSEGV)", [SIGTERM] = " (SIGTERM)",
    };
    uint64_t number = (uint64_t)exit_code - 128;
    return number < ARRAY_LEN(names) && names[number] ? names[number] : "";
}

static void add_ending(struct buf *text, const struct run *run)
{
    static const char *const endings[][2] = {
        [OUTCOME_UNKNOWN] = {"It ended", "after"},
        [OUTCOME_COMPLETED] = {"It completed", "in"},
        [OUTCOME_FAILED] = {"It failed", "after"},
        [OUTCOME_OUT_OF_MEMORY] = {"It ran out of memory", "after"},
        [OUTCOME_TIMEOUT] = {"It reached its time limit", "after"},
        [OUTCOME_CANCELLED] = {"It was cancelled", "after"},
        [OUTCOME_REQUEUED] = {"It was requeued", "after"},
        [OUTCOME_KILLED] = {"It was ended by the scheduler", "after"},
    };
    static const char *const running[] = {"It has been running", "for"};
    static const char *const lost[] = {"It was lost from sight", "after"};
    const char *const *words = run->state == RUN_RUNNING ? running
                               : run->state == RUN_LOST  ? lost
                                                         : endings[run->outcome];
    buf_puts(text, words[0]);
    if (run->outcome == OUTCOME_FAILED && run->exit_code > 0)
        buf_printf(text, " with exit code %" PRId64 "%s", run->exit_code,
                   signal_in(run->exit_code));
    if (!isnan(run->runtime_s))
        buf_printf(text, " %s %s", words[1], show_duration(run->runtime_s).text);
}

static void add_how_busy(struct buf *text, const struct run *run)
{
    bool on_gpus = run->gpus > 0 && run->gpu_utilization >= 0;
    double share = on_gpus ? run->gpu_utilization : run_cpu_share(run);
    if (share >= 0)
        buf_printf(text, ", with its %s%s%s %.0f%% busy", on_gpus ? "GPU" : "CPU",
                   plural((double)(on_gpus ? run->gpus : run->cpu_count)),
                   run_lacks_nodes(run) ? " on the measured nodes" : "", 100 * share);
}

static json_t *summarize(const struct run *run, const json_t *findings)
{
    AUTO_BUF struct buf text = {0};
    add_ending(&text, run);
    const char *first = json_get_text(json_array_get(findings, 0), "summary");
    /* The next finding says more than that a job which timed out had not finished. */
    if (streq(json_get_text(json_array_get(findings, 0), "code"), "time-limit"))
        first = text_or(json_array_get(findings, 1), "summary", first);
    if (first)
        buf_printf(&text, run_failed(run) ? "; %s" : ", but %s", first);
    else if (isnan(run->cpu_s))
        buf_puts(&text, ", and its use of CPUs was not measured");
    else if (run->runtime_s >= 1)
        add_how_busy(&text, run);
    buf_putc(&text, '.');
    return json_string(text.data);
}

struct use {
    const char *resource, *unit;
    double used, given, share;
    struct buf text;
};

static struct use cpu_use(const struct run *run)
{
    struct metric_inputs inputs = run_inputs(run);
    bool cores = run->threads_per_core > 1 && inputs.cpu_count > 0;
    struct use use = {"cpu", cores ? "cores" : "cpus", ratio(run->cpu_s, inputs.runtime_s),
                      inputs.cpu_count, run_cpu_share(run)};
    if (cores) {
        use.given = MAX(round(use.given / run->threads_per_core), 1);
        use.used = use.share * use.given;
    }
    struct shown used = show_mean_count(use.used);
    if (use.given > 0)
        buf_printf(&use.text, "%s of %.0f %s%s", used.text, use.given, cores ? "core" : "CPU",
                   plural(use.given));
    else
        buf_printf(&use.text, "%s CPU%s", used.text, use.used < 1.05 ? "" : "s");
    buf_puts(&use.text, " busy on average");
    if (inputs.runtime_s < 0.99 * run->runtime_s)
        buf_printf(&use.text, ", in %s of the time",
                   show_percent(inputs.runtime_s / run->runtime_s).text);
    return use;
}

static struct use memory_use(const struct run *run)
{
    /* The limit holds on each node, so the fullest one is what counts. */
    bool by_node = run->merged_nodes > 1 && !isnan(run->node_peak_memory_bytes);
    struct use use = {"memory", "bytes", run->peak_memory_bytes, run->memory_limit_bytes};
    if (by_node) {
        use.used = run->node_peak_memory_bytes;
        use.given = run_node_memory_limit(run);
    }
    use.share = ratio(use.used, use.given);
    buf_printf(&use.text, "%s%s", run_peak_is_lower_bound(run) ? "at least " : "",
               show_bytes(use.used).text);
    if (use.given > 0)
        buf_printf(&use.text, " of %s", show_bytes(use.given).text);
    buf_puts(&use.text, by_node ? " on its fullest node" : " at its peak");
    return use;
}

static struct use gpu_use(const struct run *run)
{
    double gpus = run->gpus > 0 ? (double)run->gpus : NAN;
    struct use use = {"gpu", "gpus", gpus * run->gpu_utilization, gpus, run->gpu_utilization};
    buf_printf(&use.text, "%s of %.0f GPU%s busy on average", show_mean_count(use.used).text, gpus,
               plural(gpus));
    return use;
}

static struct use time_use(const struct run *run)
{
    struct use use = {"time", "s", run->runtime_s, run->time_limit_s,
                      ratio(run->runtime_s, run->time_limit_s)};
    buf_puts(&use.text, show_duration(use.used).text);
    if (use.given > 0)
        buf_printf(&use.text, " of %s", show_duration(use.given).text);
    return use;
}

static json_t *list_use(const struct run *run)
{
    json_t *list = json_array();
    struct use uses[] = {cpu_use(run), memory_use(run), gpu_use(run), time_use(run)};
    for (struct use *use = uses; use < uses + ARRAY_LEN(uses); use++) {
        if (run_lacks_nodes(run) && !streq(use->resource, "time"))
            buf_printf(&use->text, " (%" PRId64 " of %" PRId64 " nodes)", run_covered_nodes(run),
                       run->nodes);
        if (isfinite(use->used))
            json_array_append_new(
                list, json_pack("{ss ss so so so ss}", "resource", use->resource, "unit", use->unit,
                                "used", json_exact(use->used), "given", json_exact(use->given),
                                "share", json_share(use->share, 1), "text", use->text.data));
        buf_release(&use->text);
    }
    return list;
}

json_t *verdict_json(const struct run *run, const json_t *findings)
{
    return json_pack("{so so so}", "summary", summarize(run, findings), "use", list_use(run),
                     "sbatch", sbatch_lines(run, findings));
}
