#include "daemon/jobs/attribution/owners.h"

#include "lib/util/alloc.h"

void owners_reset(struct jobs *jobs)
{
    bool tags = false;
    for (size_t i = 0; i < jobs->n_open; i++)
        tags |= jobs->open[i]->pid && !jobs->open[i]->ended_ns;
    if (!jobs->sampler->exact)
        return;
    /* A job's first threads may run before its cgroup is noticed. */
    exact_configure(jobs->sampler->exact, jobs->n_open > 0 || jobs->scheduler_has_cgroups, tags);
    free(TAKE(jobs->owners));
}

/* The level of that cgroup among the owner's and its ancestors, or -1. */
static int level_of(const struct exact_lineage *lineage, enum hierarchy hierarchy, uint64_t inode)
{
    for (int level = 0; hierarchy != HIERARCHY_NONE && level < EXACT_LEVELS; level++)
        if (lineage->inodes[hierarchy][level] == (uint32_t)inode)
            return level;
    return -1;
}

static int step_of(const struct job *job, const struct exact_lineage *lineage)
{
    for (size_t step = 0; step < job->run->n_steps; step++)
        for (size_t i = 0; i < job->steps[step].n_ids; i++) {
            const struct cgroup_id *id = &job->steps[step].ids[i];
            if (level_of(lineage, id->hierarchy, id->inode) >= 0)
                return (int)step;
        }
    return -1;
}

/* Lower is further out: admins' jobs before users', cgroups by level, then processes by age. */
static int64_t depth_in(const struct jobs *jobs, const struct job *job,
                        const struct exact_lineage *lineage)
{
    int64_t base = job_is_system(job) ? 0 : 2 * EXACT_LEVELS;
    for (size_t i = 0; i < job->n_cgroups; i++) {
        int level = level_of(lineage, job->cgroups[i].hierarchy, job->cgroups[i].inode);
        if (level >= 0)
            return base + level;
    }
    const struct job *tagged =
        job->pid && !job->n_cgroups ? jobs_by_key(jobs, (int64_t)lineage->tag) : NULL;
    for (size_t hops = 0; tagged && tagged != job && hops < jobs->n_open; hops++)
        tagged = jobs_by_key(jobs, (int64_t)tagged->outer_tag);
    return tagged == job ? base + EXACT_LEVELS : -1;
}

static void resolve(struct jobs *jobs, struct owner *owner)
{
    struct exact_lineage lineage;
    int64_t depths[NESTING_LIMIT];
    size_t count = owner->count = 0;
    if (!exact_lineage(jobs->sampler->exact, owner->key, &lineage)) {
        owner->key = 0;
        return;
    }
    for (size_t i = 0; i < jobs->n_open; i++) {
        struct job *job = jobs->open[i];
        int64_t depth = job->ended_ns ? -1 : depth_in(jobs, job, &lineage);
        if (depth < 0)
            continue;
        size_t at = count;
        while (at && depths[at - 1] > depth)
            at--;
        if (at == NESTING_LIMIT)
            continue;
        owner->count = count = MIN(count + 1, NESTING_LIMIT);
        for (size_t later = count - 1; later > at; later--) {
            owner->jobs[later] = owner->jobs[later - 1];
            depths[later] = depths[later - 1];
        }
        owner->jobs[at] = (struct owner_job){job, step_of(job, &lineage)};
        depths[at] = depth;
    }
}

const struct owner *owners_resolve(struct jobs *jobs, uint64_t key)
{
    /* Under cgroup v2, Slurm gives each task a cgroup, and so an owner, of its own. */
    size_t size = 128 + 8 * (size_t)jobs->sampler->host->cpu_limit;
    if (!jobs->owners)
        jobs->owners = xcalloc(size, sizeof(*jobs->owners));
    struct owner *owner = &jobs->owners[key % size];
    if (owner->key != key) {
        owner->key = key;
        resolve(jobs, owner);
    }
    return owner;
}

/* Threads that are in a job further in keep their tags. */
static void retag(struct jobs *jobs, const struct job *job, uint64_t from, uint64_t to)
{
    struct exact *exact = jobs->sampler->exact;
    int proc_fd = jobs->sampler->host->proc_fd;
    AUTO_PIDS struct pids pids = {0}, tids = {0};
    process_add_tree(proc_fd, job->pid, &pids);
    for (size_t i = 0; i < pids.count; i++)
        process_add_threads(proc_fd, pids.ids[i], &tids);
    for (size_t i = 0; i < tids.count; i++) {
        uint64_t tag = exact_get_tag(exact, tids.ids[i]);
        if (tag == from || !jobs_by_key(jobs, (int64_t)tag))
            exact_set_tag(exact, tids.ids[i], to);
    }
}

void owners_tag(struct jobs *jobs, struct job *job)
{
    struct exact *exact = jobs->sampler->exact;
    if (!exact || !job->pid || job->ended_ns)
        return;
    exact_configure(exact, true, true);
    uint64_t outer = exact_get_tag(exact, job->pid);
    if (outer != (uint64_t)job->run->key)
        job->outer_tag = jobs_by_key(jobs, (int64_t)outer) ? outer : 0;
    retag(jobs, job, job->outer_tag, job->run->key);
    CPUS_FOREACH (cpu, &jobs->sampler->topology->online)
        exact_update(exact, cpu);
}

void owners_untag(struct jobs *jobs, const struct job *job)
{
    if (!jobs->sampler->exact || !job->pid)
        return;
    retag(jobs, job, job->run->key, job->outer_tag);
    for (size_t i = 0; i < jobs->n_open; i++)
        if (jobs->open[i]->outer_tag == (uint64_t)job->run->key)
            jobs->open[i]->outer_tag = job->outer_tag;
}
