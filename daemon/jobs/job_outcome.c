#include "daemon/jobs/job_outcome.h"

#include "daemon/jobs/job_cgroups.h"
#include "lib/util/exit_status.h"

/* The first failure stands, since a scheduler may end the other tasks because of it. Records come
 * in no order, hence the times. */
static void add_ending(struct task_verdict *verdict, const struct exact_ending *ending)
{
    int code = ending->flags & ENDING_ROOT_EXITED ? shell_status((int)ending->status) : -1;
    enum run_outcome outcome = ending->flags & ENDING_ROOT_TERMINATED ? OUTCOME_KILLED
                               : code                                 ? OUTCOME_FAILED
                                                                      : OUTCOME_COMPLETED;
    bool first = outcome != OUTCOME_COMPLETED && (verdict->outcome == OUTCOME_COMPLETED ||
                                                  (int64_t)ending->time_ns < verdict->time_ns);
    int before = verdict->outcome ? verdict->exit_code : -1;
    if (!verdict->outcome || first)
        *verdict = (struct task_verdict){outcome, before, (int64_t)ending->time_ns};
    if (code >= 0 && (verdict->exit_code <= 0 || first))
        verdict->exit_code = code;
}

void job_note_ending(struct job *job, int step, const struct exact_ending *ending, bool from_inside)
{
    const char *name = step < 0 ? NULL : job->run->steps[step].name;
    job->ending.out_of_memory |= (ending->flags & ENDING_OUT_OF_MEMORY) != 0;
    /* Slurm's extern step is a placeholder, which it kills at every job's end. */
    if (job->locator == LOCATOR_CGROUP && !from_inside && !streq(name, "extern") &&
        ending->flags & (ENDING_ROOT_EXITED | ENDING_ROOT_TERMINATED))
        add_ending(streq(name, "batch") ? &job->ending.script : &job->ending.tasks, ending);
}

/* A batch script speaks for its steps, and may carry on after one has failed. */
static const struct task_verdict *verdict_of(const struct job *job)
{
    bool scripted = job->ending.script.outcome || run_find_step(job->run, "batch") >= 0;
    return scripted ? &job->ending.script : &job->ending.tasks;
}

static enum run_outcome outcome_of(const struct job *job, const struct task_verdict *verdict)
{
    const struct job_ending *ending = &job->ending;
    if (ending->requeued)
        return OUTCOME_REQUEUED;
    if (ending->out_of_memory)
        return OUTCOME_OUT_OF_MEMORY;
    if (verdict->outcome == OUTCOME_KILLED)
        return OUTCOME_KILLED;
    if (ending->hook_code > 0)
        return OUTCOME_FAILED;
    if (ending->hook_code == 0 && !ending->zero_is_unsure)
        return OUTCOME_COMPLETED;
    /* The scheduler knows of the failed step, and whoever ran it did not mind. */
    if (ending->hook_code == 0 && verdict->outcome == OUTCOME_FAILED && verdict == &ending->tasks)
        return OUTCOME_COMPLETED;
    return verdict->outcome;
}

void job_decide_outcome(struct job *job)
{
    struct run *run = job->run;
    const struct task_verdict *verdict = verdict_of(job);
    run->outcome = run->state == RUN_FINISHED ? outcome_of(job, verdict) : OUTCOME_UNKNOWN;
    run->exit_code = job->ending.hook_code;
    bool hook_knows =
        run->exit_code > 0 ||
        (run->exit_code == 0 && (!job->ending.zero_is_unsure || run->outcome == OUTCOME_COMPLETED));
    if (run->state == RUN_FINISHED && !hook_knows && verdict->outcome && verdict->exit_code >= 0)
        run->exit_code = verdict->exit_code;
}
