#include "daemon/jobs/pause.h"

/* Under JOB_PAUSE_ALONE a job gets the PMU unless another user's job, which did not ask for a
 * pause, would lose its counts. */
static bool job_may_pause(const struct job_table *table, const struct job *job,
                          enum job_pause policy)
{
    if (!job->wants_pause || !job_is_open(job) || policy == JOB_PAUSE_NEVER)
        return false;
    for (size_t i = 0; policy == JOB_PAUSE_ALONE && i < table->count; i++) {
        const struct job *other = table->jobs[i];
        bool same_owner = other->run->uid >= 0 && other->run->uid == job->run->uid;
        bool counted = job_is_system(other) || job_is_located(other);
        if (job_is_open(other) && counted && !same_owner && !other->wants_pause)
            return false;
    }
    return true;
}

void pause_apply(struct job_table *table, enum job_pause policy, bool by_admin)
{
    bool paused = by_admin;
    for (size_t i = 0; !paused && i < table->count; i++)
        paused = job_may_pause(table, table->jobs[i], policy);
    if (paused != table->sampler->paused)
        sampler_pause(table->sampler, paused);
    for (size_t i = 0; paused && i < table->count; i++)
        if (job_is_open(table->jobs[i]))
            job_note_limit(table->jobs[i], LIMIT_PAUSED);
}
