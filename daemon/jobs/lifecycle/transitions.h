/* Every change of a job's state, and the samples that go with them. Only for this folder. */
#pragma once

#include <sys/utsname.h>

#include "daemon/config.h"
#include "daemon/jobs/job_table.h"
#include "daemon/jobs/lifecycle/ended_runs.h"
#include "daemon/jobs/user_limits.h"
#include "daemon/profile/collector.h"

/* This node's jobs, in every state. */
struct job_set {
    struct job_table table;
    struct ended_runs *ended;
    struct writer *writer;
    struct scanner *scanner;
    struct profile_collector *profiles;
    struct user_limits users;
    struct utsname system;
    int64_t last_key;
    int64_t started_ns;      /* when the daemon began to watch */
    int64_t timer_sample_ns; /* of the timer's last sample; the next is due `period_ns` later */
    int64_t period_ns;
    bool sampled;          /* one was taken for the events in hand, and will do for the rest */
    bool unflushed;        /* runs were queued since the writer was last woken */
    bool pbs_drops_server; /* PBS names its cgroups here without the server's name */

    /* Called with a cgroup that discovery would not watch, so that its removal is noticed. */
    void (*watch_cgroup)(void *context, const char *path);
    void *context;
};

static inline int64_t job_set_now_ns(const struct job_set *set)
{
    return set->table.sampler->host->monotonic_ns(set->table.sampler->host);
}

static inline int64_t job_set_now_us(const struct job_set *set)
{
    return set->table.sampler->host->wall_us(set->table.sampler->host);
}

/* The monotonic clock at that time, which is not later than now. */
static inline int64_t job_set_monotonic_of(const struct job_set *set, int64_t time_us)
{
    return job_set_now_ns(set) - MAX(job_set_now_us(set) - time_us, 0) * NS_PER_US;
}

/* Takes a sample and charges the jobs. Those that were JOB_STARTING or JOB_STOPPING move on, and
 * so do those that now have their energy: any of these may be freed. */
void transition_sample(struct job_set *set, enum sample_kind kind, int64_t due_ns);

/* The same, unless set->sampled. */
void transition_sample_once(struct job_set *set, enum sample_kind kind);

/* Frees the JOB_SETTLING jobs that have all that they waited for, and stores their runs. */
void transition_retire_settled(struct job_set *set);

/* Takes the sample that any job is waiting for. */
void transition_complete(struct job_set *set);

/* A new JOB_RUNNING job that starts at the last sample, or with `time_us` at that earlier time. */
struct job *transition_start(struct job_set *set, int64_t scope, const char *id, int64_t time_us);

/* A new JOB_STARTING job. With `time_us` 0 it starts at the next sample, less the time that its
 * tasks have run by then. */
struct job *transition_start_unsampled(struct job_set *set, const char *id, int64_t time_us);

/* From JOB_RUNNING to JOB_WAITING, unless it has a locator. */
void transition_await_cgroup(struct job *job);

/* From now on only that cgroup, whose path it takes, and its like count. `old` is whether it may
 * have been in use before the last sample. */
void transition_add_cgroup(struct job_set *set, struct job *job, struct cgroup *cgroup, bool old);

/* From now on only that process and its descendants count. */
void transition_add_process(struct job_set *set, struct job *job, int pid, uint64_t pid_start,
                            int64_t uid);

/* To JOB_STOPPING. It ended at that earlier time, or with 0 ends at the next sample. */
void transition_stop(struct job_set *set, struct job *job, int64_t time_us);

/* Ends it at the last sample, or at `time_us` if that is not 0. The job may be freed. */
void transition_end(struct job_set *set, struct job *job, enum run_state state, int64_t time_us);

/* Opens a JOB_ENDED or JOB_SETTLING job again, which the table then owns: one that the last daemon
 * left running, or one that had no tasks between two steps. `time_us` is when its tasks came back,
 * or 0 for after the last sample. */
void transition_resume(struct job_set *set, struct job *job, int64_t time_us);

/* Queues the job's run for the database, after any change to how it is found or described. */
void job_set_store(struct job_set *set, struct job *job);

/* As ended_runs_find(), but gives a JOB_SETTLING job of the table where one fits. Hold the result
 * in an AUTO_ENDED variable, and take no sample meanwhile. */
int job_set_find_ended(const struct job_set *set, const struct run_search *search,
                       struct job **job);

/* Frees the job unless the table owns it. */
void job_release_ended(struct job *job);
DEFINE_AUTO(struct job *, job_release_ended)
#define AUTO_ENDED AUTO(job_release_ended)
