#include "daemon/jobs/attribution/owners.h"

#include <search.h>

#include "collectors/tasks.h"
#include "lib/util/alloc.h"
#include "lib/util/sort.h"

/* Past so many, all are forgotten and worked out again. */
#define RESOLVED_LIMIT 32768

/* A cgroup of an open job, or of one of its steps. */
struct known_cgroup {
    uint64_t id; /* from cgroup_key() */
    struct job *job;
    int order; /* the job's place in the table */
    int step;  /* or -1 */
};

/* What has been worked out since the jobs last changed. */
struct owners {
    struct known_cgroup *cgroups; /* by id */
    size_t n_cgroups;
    void *resolved; /* a search tree of struct owner, by key */
    size_t n_resolved;
};

static void owner_free(void *owner)
{
    free(((struct owner *)owner)->jobs);
    free(owner);
}

void owners_release(struct job_table *table)
{
    AUTO_FREE struct owners *owners = TAKE(table->owners);
    if (!owners)
        return;
    tdestroy(owners->resolved, owner_free);
    free(owners->cgroups);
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

static uint64_t cgroup_key(enum hierarchy hierarchy, uint64_t inode)
{
    return (uint64_t)hierarchy << 32 | (uint32_t)inode;
}

static struct owners *owners_new(const struct job_table *table)
{
    struct owners *owners = xcalloc(1, sizeof(*owners));
    for (int order = 0; order < (int)table->count; order++) {
        struct job *job = table->jobs[order];
        if (!job_is_open(job))
            continue;
        for (size_t i = 0; i < job->n_cgroups; i++)
            *APPEND(owners->cgroups, owners->n_cgroups) = (struct known_cgroup){
                cgroup_key(job->cgroups[i].hierarchy, job->cgroups[i].inode), job, order, -1};
        for (int step = 0; step < (int)job->run->n_steps; step++)
            for (size_t i = 0; i < job->steps[step].n_ids; i++) {
                const struct cgroup_id *id = &job->steps[step].ids[i];
                *APPEND(owners->cgroups, owners->n_cgroups) =
                    (struct known_cgroup){cgroup_key(id->hierarchy, id->inode), job, order, step};
            }
    }
    if (owners->n_cgroups)
        qsort(owners->cgroups, owners->n_cgroups, sizeof(*owners->cgroups), compare_uint64);
    return owners;
}

static struct owner_job *find_member(const struct owner *owner, const struct job *job)
{
    for (size_t i = 0; i < owner->count; i++)
        if (owner->jobs[i].job == job)
            return &owner->jobs[i];
    return NULL;
}

/* Lower is further out: admins' jobs before users', cgroups by level, then processes by age. */
static void add_member(struct owner *owner, struct job *job, int level, int order)
{
    if (!find_member(owner, job))
        *APPEND(owner->jobs, owner->count) =
            (struct owner_job){job, -1, level + (job_is_system(job) ? 0 : 2 * EXACT_LEVELS), order};
}

static int compare_members(const void *left, const void *right)
{
    const struct owner_job *a = left, *b = right;
    return a->depth != b->depth ? a->depth - b->depth : a->order - b->order;
}

/* Several jobs may have been given one cgroup. */
static void add_cgroup(const struct owners *owners, struct owner *owner, uint64_t id, int level)
{
    const struct known_cgroup *first = owners->cgroups, *end = first + owners->n_cgroups;
    const struct known_cgroup *at =
        bsearch(&id, first, owners->n_cgroups, sizeof(*at), compare_uint64);
    while (at && at > first && at[-1].id == id)
        at--;
    for (; at && at < end && at->id == id; at++) {
        struct owner_job *member = find_member(owner, at->job);
        if (at->step < 0)
            add_member(owner, at->job, level, at->order);
        else if (member && member->step < 0)
            member->step = at->step;
    }
}

static void resolve(const struct job_table *table, struct owner *owner,
                    const struct exact_lineage *lineage)
{
    /* By level, so that a job is found before its steps. */
    for (int level = 0; table->owners->n_cgroups && level < EXACT_LEVELS; level++)
        for (int hierarchy = 0; hierarchy < HIERARCHY_COUNT; hierarchy++)
            if (lineage->inodes[hierarchy][level])
                add_cgroup(table->owners, owner,
                           cgroup_key(hierarchy, lineage->inodes[hierarchy][level]), level);

    uint64_t tag = lineage->tag;
    for (int hops = 0; tag && hops < (int)table->count; hops++) {
        struct job *job = job_table_by_key(table, (int64_t)tag);
        if (job && job_is_open(job) && job->locator == LOCATOR_PROCESS)
            add_member(owner, job, EXACT_LEVELS, -hops);
        tag = job ? job->outer_tag : 0;
    }
    if (owner->count)
        qsort(owner->jobs, owner->count, sizeof(*owner->jobs), compare_members);
}

const struct owner *owners_resolve(struct job_table *table, uint64_t key)
{
    static const struct owner nobody;
    if (!table->owners)
        table->owners = owners_new(table);
    struct owner **found = tfind(&key, &table->owners->resolved, compare_uint64);
    if (found)
        return *found;
    struct exact_lineage lineage;
    if (!exact_lineage(table->sampler->exact, key, &lineage))
        return &nobody;
    /* Cgroups may come and go without end while no job changes. */
    if (table->owners->n_resolved++ == RESOLVED_LIMIT) {
        owners_release(table);
        table->owners = owners_new(table);
    }
    struct owner *owner = xcalloc(1, sizeof(*owner));
    owner->key = key;
    resolve(table, owner, &lineage);
    if (owner->count)
        exact_set_job(table->sampler->exact, key, owner->jobs[0].job->run->key);
    if (!tsearch(owner, &table->owners->resolved, compare_uint64))
        abort();
    return owner;
}

/* Root's tasks are in every scheduler's job. */
static bool may_have_tasks_of(const struct job *job, uint32_t uid)
{
    return job->run->uid == uid || job->tasks.first_user == uid ||
           (job_is_system(job) && (uid == 0 || job->run->uid < 0));
}

void owners_note_refusals(struct job_table *table)
{
    const struct exact_refusal *refusals = NULL;
    size_t count = table->sampler->exact ? exact_refusals(table->sampler->exact, &refusals) : 0;
    for (size_t r = 0; r < count; r++)
        for (size_t i = 0; i < table->count; i++) {
            struct job *job = table->jobs[i];
            unsigned pools = refusals[r].pools;
            if (!job_is_open(job) || !may_have_tasks_of(job, refusals[r].uid))
                continue;
            if (pools & (1 << POOL_SPILL | 1 << POOL_LINEAGES) && job_is_traceable(job))
                job_note_limit(job, LIMIT_OWNERS);
            if (pools & 1 << POOL_TAGS && job->locator == LOCATOR_PROCESS)
                job_note_limit(job, LIMIT_TASKS);
            if (pools & (1 << POOL_SPACES | 1 << POOL_THREADS) && job_is_traceable(job))
                job_note_limit(job, LIMIT_MEMORY_SAMPLED);
            if (pools & 1 << POOL_THREADS)
                job_note_limit(job, LIMIT_THREADS);
        }
}

/* Processes that are in a job further in keep their tags. */
static void retag(struct job_table *table, const struct job *job, uint64_t from, uint64_t to)
{
    struct exact *exact = table->sampler->exact;
    int proc_fd = table->sampler->host->proc_fd;
    AUTO_PIDS struct pids pids = {0};
    if (job_process_exists(job, proc_fd))
        process_add_tree(proc_fd, job->pid, &pids);
    for (size_t i = 0; i < pids.count; i++) {
        uint64_t tag = exact_get_tag(exact, pids.ids[i]);
        if (tag == from || !job_table_by_key(table, (int64_t)tag))
            exact_set_tag(exact, pids.ids[i], (uint32_t)MAX(job->run->uid, 0), to);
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
    exact_update_all(exact, &table->sampler->topology->online);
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
