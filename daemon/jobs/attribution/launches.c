#include "daemon/jobs/attribution/launches.h"

#include "daemon/jobs/attribution/owners.h"
#include "daemon/jobs/job_facts.h"
#include "lib/accounting/job_environment.h"
#include "lib/util/alloc.h"

/* For how long, from the sample that found it, a launch waits for its job. */
#define WAIT_NS (10 * NS_PER_S)

struct waiting_launch {
    struct exact_launch launch;
    int64_t found_ns;
};

static void describe(struct job *job, const struct exact_environment *environment)
{
    job_facts_take_environment(job, environment->text, environment->size, SOURCE_LAUNCH);
}

/* A step's variables are what its srun was given, so they count only where there is no script. The
 * script's folder may have gone before it was looked at, and its launch is then the first. */
static bool give_by_cgroup(struct job_table *table, const struct exact_launch *launch)
{
    const struct owner *owner = owners_resolve(table, launch->owner);
    bool found = false;
    for (size_t i = 0; i < owner->count; i++) {
        const struct owner_job *in = &owner->jobs[i];
        if (in->job->locator != LOCATOR_CGROUP)
            continue;
        int script = run_find_step(in->job->run, "batch");
        if (script < 0 || script == in->step || (in->step < 0 && !in->job->steps[script].n_ids))
            describe(in->job, &launch->environment);
        found = true;
    }
    return found;
}

/* A brief job's cgroup may be gone before the daemon gets to it. Users can change SLURM_JOB_ID, so
 * the task must also be the owner's. */
static bool give_by_id(struct job_table *table, const struct exact_environment *environment)
{
    for (size_t i = 0; table->scheduler_has_cgroups && i < table->count; i++) {
        struct job *job = table->jobs[i];
        if (job_is_open(job) && job_is_system(job) && !job_is_located(job) && !job->bound &&
            job->run->uid == (int64_t)environment->uid &&
            job_environment_is_of_slurm_job(environment->text, environment->size, job->run->id)) {
            describe(job, environment);
            return true;
        }
    }
    return false;
}

static bool give(struct job_table *table, const struct exact_launch *launch)
{
    return table->count &&
           (give_by_cgroup(table, launch) || give_by_id(table, &launch->environment));
}

void launches_drain(struct job_table *table)
{
    int64_t now_ns = table->sampler->now_ns;
    size_t kept = 0, count;
    for (size_t i = 0; i < table->n_launches; i++) {
        const struct waiting_launch *each = &table->launches[i];
        if (!give(table, &each->launch) && now_ns - each->found_ns < WAIT_NS)
            table->launches[kept++] = *each;
    }
    table->n_launches = kept;
    if (!kept)
        launches_release(table);

    AUTO_FREE struct exact_launch *fresh = exact_take_launches(table->sampler->exact, &count);
    for (size_t i = 0; i < count; i++)
        if (!give(table, &fresh[i]) && table->n_launches < EXACT_ENVIRONMENTS)
            *APPEND(table->launches, table->n_launches) = (struct waiting_launch){fresh[i], now_ns};
}

void launches_release(struct job_table *table)
{
    free(TAKE(table->launches));
    table->n_launches = 0;
}
