#include "daemon/jobs/attribution/owners.h"

#include "collectors/tasks.h"
#include "lib/util/alloc.h"

void owners_release(struct job_table *table)
{
    free(TAKE(table->owners));
}

void owners_reset(struct job_table *table)
{
    bool tags = false;
    for (size_t i = 0; i < table->count; i++)
        tags |= table->jobs[i]->pid && job_is_open(table->jobs[i]);
    if (!table->sampler->exact)
        return;
    /* A job's first threads may run before its cgroup is noticed. */
    exact_configure(table->sampler->exact, table->count > 0 || table->scheduler_has_cgroups, tags);
    owners_release(table);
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
static int64_t depth_in(const struct job_table *table, const struct job *job,
                        const struct exact_lineage *lineage)
{
    int64_t base = job_is_system(job) ? 0 : 2 * EXACT_LEVELS;
    for (size_t i = 0; i < job->n_cgroups; i++) {
        int level = level_of(lineage, job->cgroups[i].hierarchy, job->cgroups[i].inode);
        if (level >= 0)
            return base + level;
    }
    const struct job *tagged =
        job->locator == LOCATOR_PROCESS ? job_table_by_key(table, (int64_t)lineage->tag) : NULL;
    for (size_t hops = 0; tagged && tagged != job && hops < table->count; hops++)
        tagged = job_table_by_key(table, (int64_t)tagged->outer_tag);
    return tagged == job ? base + EXACT_LEVELS : -1;
}

static void resolve(struct job_table *table, struct owner *owner)
{
    struct exact_lineage lineage;
    int64_t depths[NESTING_LIMIT];
    size_t count = owner->count = 0;
    if (!exact_lineage(table->sampler->exact, owner->key, &lineage)) {
        owner->key = 0;
        return;
    }
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        int64_t depth = !job_is_open(job) ? -1 : depth_in(table, job, &lineage);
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

const struct owner *owners_resolve(struct job_table *table, uint64_t key)
{
    /* Under cgroup v2, Slurm gives each task a cgroup, and so an owner, of its own. */
    size_t size = 128 + 8 * (size_t)table->sampler->host->cpu_limit;
    if (!table->owners)
        table->owners = xcalloc(size, sizeof(*table->owners));
    struct owner *owner = &table->owners[key % size];
    if (owner->key != key) {
        owner->key = key;
        resolve(table, owner);
    }
    return owner;
}

/* Threads that are in a job further in keep their tags. */
static void retag(struct job_table *table, const struct job *job, uint64_t from, uint64_t to)
{
    struct exact *exact = table->sampler->exact;
    int proc_fd = table->sampler->host->proc_fd;
    AUTO_PIDS struct pids pids = {0}, tids = {0};
    if (job_process_exists(job, proc_fd))
        process_add_tree(proc_fd, job->pid, &pids);
    for (size_t i = 0; i < pids.count; i++)
        process_add_threads(proc_fd, pids.ids[i], &tids);
    for (size_t i = 0; i < tids.count; i++) {
        uint64_t tag = exact_get_tag(exact, tids.ids[i]);
        if (tag == from || !job_table_by_key(table, (int64_t)tag))
            exact_set_tag(exact, tids.ids[i], to);
    }
}

void owners_tag(struct job_table *table, struct job *job)
{
    struct exact *exact = table->sampler->exact;
    if (!exact || !job->pid || !job_is_open(job))
        return;
    exact_configure(exact, true, true);
    uint64_t outer = exact_get_tag(exact, job->pid);
    if (outer != (uint64_t)job->run->key)
        job->outer_tag = job_table_by_key(table, (int64_t)outer) ? outer : 0;
    retag(table, job, job->outer_tag, job->run->key);
    CPUS_FOREACH (cpu, &table->sampler->topology->online)
        exact_update(exact, cpu);
}

void owners_untag(struct job_table *table, const struct job *job)
{
    if (!table->sampler->exact || !job->pid)
        return;
    retag(table, job, job->run->key, job->outer_tag);
    for (size_t i = 0; i < table->count; i++)
        if (table->jobs[i]->outer_tag == (uint64_t)job->run->key)
            table->jobs[i]->outer_tag = job->outer_tag;
}
