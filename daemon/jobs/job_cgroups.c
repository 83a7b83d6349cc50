#include "daemon/jobs/job_cgroups.h"

#include "collectors/reserved_cpus.h"
#include "collectors/tasks.h"
#include "daemon/jobs/job_facts.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

int job_find_cgroup(const struct job *job, const char *path)
{
    for (size_t i = 0; i < job->n_cgroups; i++)
        if (streq(job->cgroups[i].path, path))
            return (int)i;
    return -1;
}

bool job_has_cgroup(const struct job *job, const struct cgroup *cgroup)
{
    for (size_t i = 0; i < job->n_cgroups; i++)
        if (job->cgroups[i].inode == cgroup->inode && streq(job->cgroups[i].path, cgroup->path))
            return true;
    return false;
}

void job_drop_cgroup(struct job *job, size_t index)
{
    free(job->cgroups[index].path);
    job->cgroups[index] = job->cgroups[--job->n_cgroups];
    job->cpu_time.last_ns = NAN;
}

bool job_cgroups_have_tasks(const struct job *job, int except)
{
    for (size_t i = 0; i < job->n_cgroups; i++)
        if ((int)i != except && cgroup_has_tasks(job->cgroups[i].path))
            return true;
    return false;
}

static void read_cpuset(struct job *job, const char *path, const struct cpus *online)
{
    struct cpus cpus;
    /* A cpuset of the whole node is what a job has when nobody restricted it. */
    if (!cgroup_cpuset(path, &cpus) || cpus_within(online, &cpus))
        return;
    /* Nor is an inherited one an allocation, unless the scheduler says that it gave so many. */
    bool counted = !job->bound && job->run->cpu_count >= cpus_count(&cpus);
    job_set_cpus(job, &cpus, true, BASIS_KERNEL);
    if (2 * cpus_count(&cpus) >= cpus_count(online) && (counted || !cgroup_inherits_cpuset(path)))
        reserved_cpus_add(path, &cpus, online, &job->reserved);
}

/* Cgroup v1 leaves out the kills in a step's folder, so its 0 proves nothing. */
static void read_oom_kills(struct job *job, const struct cgroup *cgroup)
{
    double kills = cgroup_oom_kills(cgroup->path) - job->ending.oom_kills_before;
    if (kills > 0 || (kills == 0 && cgroup->hierarchy == HIERARCHY_UNIFIED))
        job->run->oom_kills = MAX(job->run->oom_kills, (int64_t)fmin(kills, INT32_MAX));
}

void job_read_cgroups(struct job *job, const struct cpus *online)
{
    struct run *run = job->run;
    if (job->n_cgroups && !job->bound && run->cpu_count >= cpus_count(online))
        job_set_cpus(job, online, true, BASIS_KERNEL);
    for (size_t i = 0; i < job->n_cgroups; i++) {
        const struct cgroup *cgroup = &job->cgroups[i];
        bool any = cgroup->hierarchy <= HIERARCHY_UNIFIED;
        if (any || cgroup->hierarchy == HIERARCHY_CPUSET)
            read_cpuset(job, cgroup->path, online);
        if (any || cgroup->hierarchy == HIERARCHY_MEMORY) {
            read_oom_kills(job, cgroup);
            job_facts_read_cgroup(job, cgroup->path);
        }
        if (any || cgroup->hierarchy == HIERARCHY_CPU) {
            double throttled_s = cgroup_throttled_ns(cgroup->path) / NS_PER_S;
            run->throttled_s = fmax(run->throttled_s, throttled_s - job->throttled_before_s);
        }
    }
}

void job_pick_pids(const struct job *job, int proc_fd, const struct pids *pids, struct pids *own)
{
    AUTO_PIDS struct pids members = {0};
    bool rooted = job->locator == LOCATOR_PROCESS && job_process_exists(job, proc_fd);
    bool confining = !job_is_located(job) && job->bound && job_is_system(job);
    if (job->n_cgroups)
        cgroup_add_pids(job->cgroups[0].path, &members);
    for (size_t i = 0; i < pids->count; i++) {
        int pid = pids->ids[i];
        struct cpus allowed;
        if (pids_have(&members, pid) || (rooted && process_descends_from(proc_fd, pid, job->pid)) ||
            (confining && task_affinity(pid, &allowed) && cpus_within(&allowed, &job->cpus)))
            *APPEND(own->ids, own->count) = pid;
    }
}

static struct job_step *open_step(struct job *job, const char *name, int64_t now_us)
{
    struct run *run = job->run;
    int index = run_find_step(run, name);
    if (index < 0 && run->n_steps >= STEP_LIMIT) {
        job_note_limit(job, LIMIT_STEPS);
        return NULL;
    }
    if (index < 0) {
        size_t count = run->n_steps;
        index = (int)count;
        (void)APPEND(job->steps, count);
        *APPEND(run->steps, run->n_steps) =
            (struct run_step){.name = text_repair_utf8(xstrdup(name)),
                              .start_us = now_us,
                              .cpu_s = NAN,
                              .values = missing_figures(run->n_counters)};
    }
    struct job_step *step = &job->steps[index];
    if (!step->programs)
        step->programs = xcalloc(1, sizeof(struct programs));
    step->removed = step->stored = false;
    run->steps[index].end_us = 0;
    return step;
}

void job_add_step_folder(struct job *job, const char *name, const char *path, int64_t now_us)
{
    struct job_step *step = open_step(job, name, now_us);
    struct cgroup cgroup;
    if (!step || cgroup_open(path, &cgroup, NULL) < 0)
        return;
    free(cgroup.path);
    size_t at = 0;
    while (at < step->n_ids && step->ids[at].hierarchy != cgroup.hierarchy)
        at++;
    if (at == ARRAY_LEN(step->ids))
        return;
    step->ids[at] = (struct cgroup_id){cgroup.hierarchy, cgroup.inode};
    step->n_folders += at == step->n_ids;
    step->n_ids = MAX(step->n_ids, at + 1);
}

bool job_remove_step_folder(struct job *job, const char *name)
{
    int index = run_find_step(job->run, name);
    if (index < 0 || (job->steps[index].n_folders && --job->steps[index].n_folders))
        return false;
    job->steps[index].removed = true;
    return true;
}

void job_name_steps(struct job *job)
{
    for (size_t i = 0; i < job->run->n_steps; i++) {
        const struct programs *programs = job->steps[i].programs;
        const struct program *top = programs ? programs_top(programs) : NULL;
        if (top)
            replace_string(&job->run->steps[i].app, top->name);
    }
}

void job_close_steps(struct job *job, bool all, int64_t now_us)
{
    job_name_steps(job);
    for (size_t i = 0; i < job->run->n_steps; i++) {
        struct job_step *step = &job->steps[i];
        if (!all && !step->removed)
            continue;
        free(step->programs);
        *step = (struct job_step){.totals = step->totals};
        if (!job->run->steps[i].end_us)
            job->run->steps[i].end_us = now_us;
    }
}

bool job_may_resume(const struct job *job)
{
    const struct run *run = job->run;
    return run->state == RUN_FINISHED && run->n_steps && run_find_step(run, "batch") < 0 &&
           !job->earlier_boot && !job->had_end_hook;
}
