#include "daemon/jobs/job_table.h"

#include "lib/runs/job_id.h"
#include "lib/util/alloc.h"

void job_table_add(struct job_table *table, struct job *job)
{
    *APPEND(table->jobs, table->count) = job;
}

void job_table_remove(struct job_table *table, const struct job *job)
{
    size_t at = 0;
    while (table->jobs[at] != job)
        at++;
    memmove(table->jobs + at, table->jobs + at + 1, (--table->count - at) * sizeof(struct job *));
}

struct job *job_table_find(const struct job_table *table, int64_t scope, const char *name)
{
    for (size_t i = 0; name && i < table->count; i++) {
        struct job *job = table->jobs[i];
        if (job->run->scope == scope && job_is_open(job) && job_is_named(job, name))
            return job;
    }
    return NULL;
}

struct job *job_table_by_key(const struct job_table *table, int64_t key)
{
    for (size_t i = 0; i < table->count; i++)
        if (table->jobs[i]->run->key == key)
            return table->jobs[i];
    return NULL;
}

/* By its list of CPUs or, if it has none, by the scheduler's count. */
static bool has_all_job_cpus(const struct job *job, const struct sampler *sampler)
{
    const struct cpus *online = &sampler->topology->online;
    struct cpus cpus = job->reserved;
    cpus_unite(&cpus, &sampler->reserved_cpus);
    if (!job->bound) {
        cpus_intersect(&cpus, online);
        return job->n_cgroups && job->run->cpu_count + cpus_count(&cpus) >= cpus_count(online);
    }
    cpus_unite(&cpus, &job->cpus);
    return cpus_within(online, &cpus);
}

struct job *job_table_sole(const struct job_table *table)
{
    struct job *sole = NULL;
    bool users = false;
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        if (!job_is_open(job) || job->state == JOB_STARTING || (job->account->nested && job->pid))
            continue;
        if (sole && job_is_system(job))
            return NULL;
        users |= !job_is_system(job);
        sole = job_is_system(job) ? job : sole;
    }
    /* A job that BPF follows shares the node with users' own jobs beside it. One that it does not
     * follow would be left with no figures at all, which no user may be able to cause. */
    if (!sole || (users && job_is_exact(sole, table->sampler)))
        return NULL;
    bool unconfined =
        !sole->bound && (sole->locator == LOCATOR_PROCESS ||
                         (sole->locator == LOCATOR_NONE && sole->state == JOB_RUNNING));
    return unconfined || has_all_job_cpus(sole, table->sampler) ? sole : NULL;
}

struct job *job_table_find_spelled(const struct job_table *table, const char *name, int64_t uid)
{
    struct spelling spellings[SPELLING_LIMIT];
    size_t count = job_id_spellings(name, spellings);
    struct job *found = NULL;
    for (const struct spelling *each = spellings; each < spellings + count; each++)
        for (size_t i = 0; i < table->count; i++) {
            struct job *job = table->jobs[i];
            if (!job_is_open(job) || (uid != -1 && job->run->uid != uid) || job == found ||
                !spelling_matches(each, job->run))
                continue;
            if (found || (each->kind == SPELLING_ARRAY && each->index == -1))
                return NULL;
            found = job;
        }
    return found;
}
