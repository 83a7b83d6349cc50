#include "lib/analysis/sbatch.h"

#include "lib/analysis/findings.h"
#include "lib/runs/figures.h"

/* A shorter run is probably a trial, and says little about the time that the real one needs. */
#define TRIAL_S 600

static bool is_slurm_job(const struct run *run)
{
    return (run->partition || run->used_launcher == 0) && !run->within;
}

double sbatch_round_time(double seconds)
{
    double step = seconds > 3600 ? 900 : 60;
    return ceil(seconds / step) * step;
}

/* A script without a launcher is one task, whatever it asked for and however many processes it
 * forks. With one, the program's ranks stay as they were, but for those on idle nodes. */
static double count_tasks(const struct run *run, bool fewer_nodes)
{
    if (run->used_launcher == 0 || (run->used_launcher < 0 && run->processes == 1))
        return 1;
    if (run->processes > 0 && (fewer_nodes || run->ranks < 1))
        return (double)run->processes;
    return run->ranks > 0 ? (double)run->ranks : 1;
}

/* Nodes, tasks and CPUs go together, since any one of them alone may clash with the script's other
 * two. Returns whether each node is left with fewer CPUs. */
static bool add_shape(json_t *lines, const struct run *run, const json_t *findings)
{
    double nodes = findings_suggestion(findings, SUGGESTED_NODES);
    double cpus = findings_suggestion(findings, SUGGESTED_CPUS);
    bool fewer_nodes = nodes > 0;
    if (!fewer_nodes && (isnan(cpus) || run_lacks_nodes(run)))
        return false;
    if (!fewer_nodes)
        nodes = MIN((double)run_covered_nodes(run), cpus);
    double on_node = floor(run_inputs(run).cpu_count / (double)run_covered_nodes(run));
    double tasks = fmax(fmin(count_tasks(run, fewer_nodes), on_node * nodes), nodes);
    double tasks_on_node = ceil(tasks / nodes), fit = floor(on_node / tasks_on_node);
    double each = fmin(ceil(cpus / tasks), fit);
    bool fewer_cpus = each * tasks_on_node < on_node;
    if (!fewer_nodes && !fewer_cpus)
        return false;
    json_array_append_new(lines, json_sprintf("#SBATCH --nodes=%.0f", nodes));
    json_array_append_new(lines, json_sprintf("#SBATCH --ntasks=%.0f", tasks));
    if (each >= 1)
        json_array_append_new(lines, json_sprintf("#SBATCH --cpus-per-task=%.0f", each));
    return fewer_cpus;
}

static void add_memory(json_t *lines, double bytes)
{
    double mib = ceil(bytes / 0x1p20);
    if (fmod(mib, 1024) == 0)
        json_array_append_new(lines, json_sprintf("#SBATCH --mem=%.0fG", mib / 1024));
    else
        json_array_append_new(lines, json_sprintf("#SBATCH --mem=%.0fM", mib));
}

static void add_gpus(json_t *lines, double on_node)
{
    json_array_append_new(lines, on_node > 0 ? json_sprintf("#SBATCH --gres=gpu:%.0f", on_node)
                                             : json_string("#SBATCH --gres=none"));
}

static void add_time(json_t *lines, double seconds)
{
    long long minutes = (long long)MIN(seconds / 60, INT32_MAX), hours = minutes / 60;
    json_array_append_new(
        lines, hours >= 24 ? json_sprintf("#SBATCH --time=%lld-%02lld:%02lld:00", hours / 24,
                                          hours % 24, minutes % 60)
                           : json_sprintf("#SBATCH --time=%02lld:%02lld:00", hours, minutes % 60));
}

/* A short limit lets the scheduler fit a job into gaps. */
static double shorter_time(const struct run *run)
{
    bool far_off = run->outcome == OUTCOME_COMPLETED && run->oom_kills <= 0 &&
                   run->runtime_s >= TRIAL_S && run->runtime_s < 0.2 * run->time_limit_s;
    /* An array's other tasks share the line, and may take longer. */
    return far_off && !run->array_job_id ? sbatch_round_time(2 * run->runtime_s) : NAN;
}

json_t *sbatch_lines(const struct run *run, const json_t *findings)
{
    json_t *lines = json_array();
    if (!is_slurm_job(run))
        return lines;
    bool fewer_cpus = add_shape(lines, run, findings);
    double memory = findings_suggestion(findings, SUGGESTED_MEMORY);
    /* Where memory goes by the CPU, the job would lose it with them. */
    if (isnan(memory) && fewer_cpus)
        memory = run_node_memory_limit(run);
    if (memory > 0)
        add_memory(lines, memory);
    double gpus = findings_suggestion(findings, SUGGESTED_GPUS);
    if (gpus >= 0 && (!run_lacks_nodes(run) || run->used_launcher == 0))
        add_gpus(lines, gpus);
    double time_s = fmax(findings_suggestion(findings, SUGGESTED_TIME), shorter_time(run));
    if (time_s > 0)
        add_time(lines, time_s);
    return lines;
}
