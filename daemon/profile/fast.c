#include "daemon/profile/fast.h"

#define USER_FAST_JOBS 8
#define ALL_FAST_JOBS 64

/* Each pace lasts for so many samples, or so long. */
#define PACE_SAMPLES 20000
static const int64_t pace_limits_ns[TASK_TIMER_PACES] = {60 * NS_PER_S, 1200 * NS_PER_S};

static bool has_room(const struct job_table *table, const struct job *job,
                     const struct task_timers *timers)
{
    size_t own = 0, all = 0;
    for (size_t i = 0; i < table->count; i++) {
        const struct job *other = table->jobs[i];
        if (task_timers_have_period(other->profile.timers, timers->periods_ns[0]))
            return false;
        all += other->profile.timers != NULL;
        own += other->profile.timers && other->run->scope == job->run->scope;
    }
    return own < USER_FAST_JOBS && all < ALL_FAST_JOBS;
}

void fast_start(struct job_table *table, struct job *job, struct task_timers *timers,
                int64_t tick_ns)
{
    if (!job->profile.fast_until_ns && has_room(table, job, timers) &&
        task_timers_run(timers, 0, table->sampler->exact, tick_ns)) {
        job->profile.timers = timers;
        job->profile.fast_until_ns = INT64_MAX;
    } else {
        task_timers_free(timers);
    }
}

void fast_stop(struct job *job, int64_t now_ns)
{
    if (job->profile.timers)
        job->profile.fast_until_ns = now_ns;
    task_timers_free(TAKE(job->profile.timers));
}

bool fast_admit(const struct job_table *table, struct job *job, const struct leaf_sample *sample,
                int64_t tick_ns, int64_t now_ns)
{
    struct job_profile *profile = &job->profile;
    /* Tasks that were there before the job have no timer, and a set-uid program loses its own. */
    if (!(sample->flags & LEAF_BY_TASK))
        return (int64_t)sample->time_ns > profile->fast_until_ns ||
               !(sample->flags & LEAF_HAS_EVENTS);
    if (!task_timers_have_period(profile->timers, (int64_t)sample->period_ns))
        return false;
    int pace = profile->timers->pace;
    if ((++profile->fast_samples >= (pace + 1) * PACE_SAMPLES ||
         now_ns - job->start_ns > pace_limits_ns[pace]) &&
        !task_timers_run(profile->timers, pace + 1, table->sampler->exact, tick_ns))
        fast_stop(job, now_ns);
    return true;
}
