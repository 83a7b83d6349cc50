#include "daemon/jobs/job_outcome.h"

#include "daemon/jobs/job_cgroups.h"
#include "daemon/jobs/job_facts.h"
#include "lib/util/exit_status.h"

/* Slurm looks at time limits every 30 s. Its times are whole seconds of another host's clock. */
#define BEFORE_DEADLINE_US (2 * US_PER_S)
#define AFTER_DEADLINE_US (60 * US_PER_S)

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

static void add_oom_kill(struct job *job, const char *step, int pid)
{
    struct job_ending *ending = &job->ending;
    for (size_t i = 0; pid && i < ARRAY_LEN(ending->oom_pids); i++)
        if (ending->oom_pids[i] == pid)
            return;
    ending->oom_pids[(size_t)ending->oom_kills++ % ARRAY_LEN(ending->oom_pids)] = pid;
    ending->script_out_of_memory |= !step || streq(step, "batch");
    job->run->oom_kills = MAX(job->run->oom_kills, ending->oom_kills);
}

void job_close_oom_count(struct job *job, bool traced)
{
    if (traced && job_is_located(job) && job->run->state == RUN_RUNNING)
        job->run->oom_kills = MAX(job->run->oom_kills, 0);
}

void job_note_ending(struct job *job, int step, int pid, const struct exact_ending *ending,
                     bool from_inside)
{
    const char *name = step < 0 ? NULL : job->run->steps[step].name;
    if (ending->flags & ENDING_OUT_OF_MEMORY)
        add_oom_kill(job, name, pid);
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

static bool signalled_at_deadline(const struct job *job, const struct task_verdict *verdict)
{
    int64_t deadline_us = job_deadline_us(job);
    int64_t signal_us = verdict->time_ns
                            ? job->run->start_us + (verdict->time_ns - job->start_ns) / NS_PER_US
                            : job->run->end_us;
    return deadline_us && signal_us >= deadline_us - BEFORE_DEADLINE_US &&
           signal_us <= deadline_us + AFTER_DEADLINE_US;
}

/* A script may see its step die, and exit, before its own signal comes. Slurm had then ended the
 * job already, which shows in a failure that it knows nothing of. */
static bool was_overtaken(const struct job *job, const struct task_verdict *verdict)
{
    const struct job_ending *ending = &job->ending;
    bool step_killed = ending->tasks.outcome == OUTCOME_KILLED;
    if (verdict != &ending->script || verdict->outcome == OUTCOME_KILLED ||
        ending->hook_code != 0 || !ending->zero_is_unsure)
        return false;
    /* The step may have run on other nodes, or after one that failed by itself. */
    if (verdict->outcome == OUTCOME_FAILED)
        return step_killed || ending->kill_cause;
    return step_killed && ending->kill_cause && ending->no_step_failed &&
           ending->tasks.exit_code > 0;
}

/* Why the scheduler ended it; unknown if nothing shows that it did. Users can get text into the log
 * that `kill_cause` comes from, so that says only why, and never whether. */
static enum run_outcome cause_of_kill(const struct job *job, const struct task_verdict *verdict)
{
    enum run_outcome cause = job->ending.kill_cause;
    bool overtaken = was_overtaken(job, verdict);
    bool at_deadline = signalled_at_deadline(job, overtaken ? &job->ending.tasks : verdict);
    if (verdict->outcome != OUTCOME_KILLED && !overtaken)
        return !verdict->outcome && cause == OUTCOME_TIMEOUT && at_deadline ? cause
                                                                            : OUTCOME_UNKNOWN;
    /* A job that exits with 0 on the SIGTERM of --signal has completed, and the node sees just the
     * same as when it does so on that of scancel. */
    if (cause == OUTCOME_CANCELLED && verdict->exit_code == 0 && !overtaken)
        return OUTCOME_KILLED;
    if (cause)
        return cause;
    return at_deadline ? OUTCOME_TIMEOUT : OUTCOME_KILLED;
}

/* As Slurm has it, a script that gets over a step's lack of memory has completed. */
static bool ended_out_of_memory(const struct job *job, const struct task_verdict *verdict)
{
    const struct job_ending *ending = &job->ending;
    bool slurm_saw_none = ending->hook_code == 0 && ending->zero_is_unsure;
    bool script_completed = verdict == &ending->script && verdict->outcome == OUTCOME_COMPLETED;
    return job->run->oom_kills > 0 &&
           (ending->script_out_of_memory || !(script_completed || slurm_saw_none));
}

static enum run_outcome outcome_of(const struct job *job, const struct task_verdict *verdict)
{
    const struct job_ending *ending = &job->ending;
    enum run_outcome cause = cause_of_kill(job, verdict);
    if (ending->requeued)
        return OUTCOME_REQUEUED;
    if (ending->given)
        return ending->given;
    if (cause && cause != OUTCOME_KILLED)
        return cause;
    if (ended_out_of_memory(job, verdict))
        return OUTCOME_OUT_OF_MEMORY;
    if (cause)
        return cause;
    if (ending->hook_code > 0)
        return OUTCOME_FAILED;
    /* A script's own end goes unseen without BPF, or if its cgroup was gone before any look. */
    if (ending->hook_code == 0 &&
        (!ending->zero_is_unsure || (ending->unsignalled && !verdict->outcome)))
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
