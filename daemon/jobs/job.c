#include "daemon/jobs/job.h"

#include "collectors/tasks.h"
#include "daemon/jobs/job_tags.h"
#include "lib/util/alloc.h"

/* Root must have done this much more than a user to own a job: a scheduler's own preparations for
 * a user's job run as root. */
#define ROOT_LEAD_S 0.1
#define UNNAMED_JOB "(another user's job)"

struct job *job_new(struct run *run)
{
    struct job *job = xcalloc(1, sizeof(*job));
    job->run = run;
    job->cpu_time.last_ns = job->memory.node_shared_bytes = job->memory.walked_bytes = NAN;
    job->ending = (struct job_ending){.hook_code = (int)run->exit_code, .restarts = -1};
    job->bound = run->cpus && cpus_parse(run->cpus, &job->cpus, NULL) == 0;
    for (size_t count = 0; count < run->n_steps;)
        (void)APPEND(job->steps, count);
    job->gpus.watched_s = fmax(run->runtime_s, 0);
    job->gpus.busy_s = run->gpu_utilization * (double)run->gpus * run->runtime_s;
    job->gpus.metered = run->gpus > 0 && run->energy_j[DOMAIN_GPU] > 0;
    job->tasks.earlier =
        (struct busy_count){(int)MAX(run->processes, 0), (int)MAX(run->threads, 0)};
    job->tasks.first_user = run->uid;
    job_profile_open(&job->profile, run);
    *(run->uid > 0 ? &job->tasks.user_s : &job->tasks.root_s) = fmax(run->cpu_s, 0);
    return job;
}

void job_free(struct job *job)
{
    if (!job)
        return;
    for (size_t i = 0; i < job->run->n_steps; i++) {
        free(job->steps[i].totals);
        free(job->steps[i].programs);
    }
    for (size_t i = 0; i < job->n_cgroups; i++)
        free(job->cgroups[i].path);
    run_free(job->run);
    free(job->steps);
    free(job->alias);
    json_decref(job->added_tags);
    pids_release(&job->gpus.pids);
    free(job->gpus.reason);
    process_times_release(&job->cpu_time.processes);
    free(job->scan.threads);
    job_profile_release(&job->profile);
    process_io_release(&job->io);
    memory_level_release(&job->memory.level);
    free(job->memory.heirs);
    pids_release(&job->memory.seen);
    free(job);
}

bool job_is_traceable(const struct job *job)
{
    for (size_t i = 0; i < job->n_cgroups; i++)
        if (job->cgroups[i].hierarchy != HIERARCHY_NONE)
            return true;
    return job->locator == LOCATOR_PROCESS;
}

bool job_is_named(const struct job *job, const char *name)
{
    return name && (streq(job->run->id, name) || streq(job->alias, name));
}

static bool give_text(char **slot, const char *text)
{
    if (text)
        replace_string(slot, text);
    return text;
}

static bool give_number(int64_t *slot, int64_t number)
{
    if (number >= 0)
        *slot = number;
    return number >= 0;
}

/* Slurm raises its count of restarts before the epilog of an attempt that it requeues. */
static void give_ending(struct job_ending *ending, const struct job_event *event)
{
    if (event->action == JOB_START && event->from_scheduler)
        ending->restarts = (int)MAX(event->restarts, 0);
    if (event->action != JOB_END)
        return;
    ending->requeued |= ending->restarts >= 0 && event->restarts > ending->restarts;
    if (event->killed)
        ending->script = (struct task_verdict){OUTCOME_KILLED, -1};
    ending->given = event->outcome ? event->outcome : ending->given;
    ending->kill_cause = event->kill_cause ? event->kill_cause : ending->kill_cause;
    ending->unsignalled |= event->unsignalled;
    ending->no_step_failed |= event->no_step_failed;
    if (event->exit_code >= 0) {
        ending->hook_code = (int)event->exit_code;
        ending->zero_is_unsure = event->from_scheduler;
    }
}

/* A job whose cgroup was found under its alias gets the id that users know. */
static void give_alias(struct job *job, const struct job_event *event)
{
    replace_string(&job->alias, event->alias);
    if (!streq(job->run->id, event->alias))
        return;
    replace_string(&job->run->id, event->id);
    if (job->account)
        replace_string(&job->account->job_id, event->id);
}

/* A job that has only CPUs is taken to be what its owner runs on them. What was seen under another
 * owner is someone else's. */
static void forget_tasks(struct job *job)
{
    struct run *run = job->run;
    job->tasks.programs = (struct programs){0};
    replace_string(&run->executable, NULL);
    if (job->basis.app == BASIS_OBSERVED)
        replace_string(&run->app, NULL);
    if (job->basis.ranks == BASIS_OBSERVED)
        run->ranks = -1;
    if (job->basis.threads == BASIS_OBSERVED)
        run->threads = -1;
    run->processes = -1;
    job->tasks.earlier = (struct busy_count){0};
    job->tasks.copied = false;
    thread_stats_hide_all(run);
}

void job_describe(struct job *job, const struct job_event *event)
{
    struct run *run = job->run;
    if (event->uid >= 0 && event->uid != run->uid) {
        replace_string(&run->user, NULL);
        if (!job_is_located(job))
            forget_tasks(job);
    }
    give_text(&run->user, event->user);
    give_number(&run->nodes, event->nodes);
    give_ending(&job->ending, event);
    run->oom_kills = MAX(run->oom_kills, event->oom_kills);
    if (event->action == JOB_END && event->read_bytes >= 0 && event->write_bytes >= 0) {
        job->given_io = (struct io_bytes){(double)event->read_bytes, (double)event->write_bytes};
        job->has_given_io = true;
    }
    if (event->tags)
        job_tags_give(run, job->added_tags, event->tags);
    if (give_number(&run->uid, event->uid))
        job->basis.uid = BASIS_GIVEN;
    job_profile_check_owner(&job->profile, run);
    if (give_text(&run->app, event->app))
        job->basis.app = BASIS_GIVEN;
    if (give_number(&run->ranks, event->ranks))
        job->basis.ranks = BASIS_GIVEN;
    if (give_number(&run->threads, event->threads))
        job->basis.threads = BASIS_GIVEN;
    if (give_number(&run->cpu_count, event->cpu_count))
        job->basis.cpu_count = BASIS_GIVEN;
    bool sized =
        event->ranks >= 0 || event->threads >= 0 || event->nodes >= 0 || event->cpu_count >= 0;
    run->claimed =
        run->claimed > 0 || event->claimed || (run->scope != SCOPE_SYSTEM && (event->app || sized));
    /* A list of CPUs overrides a count, unless it is only where the tasks were seen to be bound. */
    if (job->bound && (job->basis.cpus >= BASIS_KERNEL || run->cpu_count < cpus_count(&job->cpus)))
        run->cpu_count = cpus_count(&job->cpus);
    if (event->alias)
        give_alias(job, event);
    job->wants_pause |= event->pause;
    job->had_end_hook |= event->action == JOB_END;
}

void job_set_cpus(struct job *job, const struct cpus *cpus, bool bound, enum basis basis)
{
    if (basis < job->basis.cpus)
        return;
    job->basis.cpus = basis;
    job->cpus = *cpus;
    job->bound = bound;
    free(job->run->cpus);
    job->run->cpus = bound ? cpus_format(cpus) : NULL;
    if (bound || job->basis.cpu_count == BASIS_OBSERVED)
        job->run->cpu_count = bound ? cpus_count(cpus) : -1;
}

void job_note_within(struct job *job, const struct job *outer)
{
    bool named = outer->run->uid == job->run->uid || job->run->uid == 0;
    /* The outer job's owner may become known only later. */
    if (job->run->within && !(named && streq(job->run->within, UNNAMED_JOB)))
        return;
    replace_string(&job->run->within, named ? outer->run->id : UNNAMED_JOB);
    job->holder_key = job_is_located(outer) ? 0 : outer->run->key;
    job->run->within_scope = named ? outer->run->scope : SCOPE_SYSTEM;
}

void job_infer_owner(struct job *job, int64_t uid, double cpu_s)
{
    struct job_tasks *tasks = &job->tasks;
    if (uid > 0 && tasks->first_user <= 0)
        tasks->first_user = uid;
    *(uid > 0 ? &tasks->user_s : &tasks->root_s) += cpu_s;
    bool users = tasks->first_user > 0 && tasks->root_s <= tasks->user_s + ROOT_LEAD_S;
    uid = users ? tasks->first_user : 0;
    if (job->basis.uid != BASIS_OBSERVED || job->run->uid == uid)
        return;
    job->run->uid = uid;
    job_profile_check_owner(&job->profile, job->run);
    replace_string(&job->run->user, NULL);
}

bool job_process_exists(const struct job *job, int proc_fd)
{
    return job->pid && process_exists(proc_fd, (struct process_id){job->pid, job->pid_start});
}
