/* The jobs that have an account, and the sampler in whose ledger that is. Only the lifecycle adds
 * and removes jobs. For the event loop's thread. */
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/sampling/sampler.h"

#define OPEN_JOB_LIMIT 4096

struct job_table {
    struct sampler *sampler;
    struct job **jobs; /* in the order of their coming */
    size_t count;
    bool scheduler_has_cgroups; /* as far as has been seen */

    /* Working memory of the files in attribution/, each of which frees its own. */
    struct owners *owners;
    struct shares *shares;
    struct waiting_launch *launches;
    size_t n_launches;
    struct waiting_ending *endings; /* for attribution/endings.c */
    size_t n_endings;
    int64_t drained_ns;
    uint64_t gpu_processes; /* a hash of them and of the jobs, as last matched with each other */
};

void job_table_add(struct job_table *table, struct job *job);

/* Does not free the job. */
void job_table_remove(struct job_table *table, const struct job *job);

/* The open job of that id or alias, or NULL. `name` may be NULL. */
struct job *job_table_find(const struct job_table *table, int64_t scope, const char *name);
struct job *job_table_by_key(const struct job_table *table, int64_t key);

/* The job that holds the whole node, or NULL. It is alone, and has all the CPUs that jobs can get.
 */
struct job *job_table_sole(const struct job_table *table);

/* Whether the job is known by that CPU alone, and so has whatever runs there outside other admins'
 * jobs. `sole` is from job_table_sole(). */
static inline bool job_holds_cpu(const struct job *job, const struct job *sole, int cpu)
{
    return job_is_open(job) && job_is_system(job) && !job_is_located(job) &&
           (job->bound ? cpus_has(&job->cpus, cpu) : job == sole);
}

/* Whether the BPF program follows the job. */
static inline bool job_is_exact(const struct job *job, const struct sampler *sampler)
{
    return sampler->exact && job_is_traceable(job);
}

/* The one open job of the scheduler that goes by `name` in another spelling, or NULL. An array's
 * own id names none. With a `uid` other than -1, only that user's jobs count. */
struct job *job_table_find_spelled(const struct job_table *table, const char *name, int64_t uid);
