#include "daemon/jobs/gpu_hold.h"

/* Whether its own programs are running, so that its prolog is over and its epilog has not begun.
 * A cgroup or a pid does not tell: Slurm's extern step, PBS's cgroup and a scheduler's own process
 * can be there during both. */
static bool is_at_work(const struct job *job)
{
    for (size_t i = 0; i < job->run->n_steps; i++)
        if (!job->run->steps[i].end_us && !job->steps[i].removed &&
            !streq(job->run->steps[i].name, "extern"))
            return true;
    return job->gpus.on_gpu;
}

/* A job that only has an allocation here may wait for its first task for hours. */
static bool prolog_is_running(const struct job_table *table)
{
    const int64_t longest_ns = 30 * NS_PER_S;
    for (size_t i = 0; i < table->count; i++)
        if (table->jobs[i]->state == JOB_WAITING && job_is_system(table->jobs[i]) &&
            table->sampler->now_ns - table->jobs[i]->opened_ns < longest_ns)
            return true;
    return false;
}

enum gpu_hold gpu_hold_for(const struct job_table *table, enum idle_gpus policy,
                           bool paused_by_admin)
{
    if (paused_by_admin)
        return GPU_HOLD_NONE;
    if (table->sampler->paused || prolog_is_running(table))
        return GPU_HOLD_BUSY;
    if (policy == IDLE_GPUS_READ)
        return GPU_HOLD_ALL;
    /* A job that holds the node pays for its idle GPUs too, and no other job can be starting. */
    const struct job *sole =
        table->sampler->sources->outputs.gpus->latest.count ? job_table_sole(table) : NULL;
    return sole && sole->state == JOB_RUNNING && is_at_work(sole) ? GPU_HOLD_ALL
                                                                  : GPU_HOLD_UNLESS_IDLE;
}

/* A job without steps shows nothing of its prolog, but one that has had tasks for a while is past
 * that. */
static bool has_begun(const struct job *job, int64_t now_ns)
{
    if (job->run->n_steps)
        return is_at_work(job);
    return (job_is_located(job) || !job->gpus.named_by_prolog) &&
           now_ns - job->opened_ns > NS_PER_S;
}

uint64_t gpu_hold_given(const struct job_table *table)
{
    uint64_t slots = 0, changing_hands = 0;
    for (size_t i = 0; i < table->count; i++) {
        const struct job *job = table->jobs[i];
        bool running = job->state == JOB_RUNNING && has_begun(job, table->sampler->now_ns);
        if (running)
            slots |= job->gpus.own;
        else if (job->state == JOB_WAITING)
            changing_hands |= job->gpus.given | job->gpus.given << GPU_LIMIT;
    }
    return slots & ~changing_hands;
}
