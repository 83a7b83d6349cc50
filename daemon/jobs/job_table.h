/* The table of open and lately ended runs, and their way to the database. For the event loop's
 * thread. hooks.h and cgroups.h start and end runs; attribution.h charges them. */
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/loop/worker.h"

#define OPEN_JOB_LIMIT 4096
#define RECENT_LIMIT 256

struct recent {
    struct run *run;
    int64_t ended_ns; /* 0 if that was before the daemon started */
    uint64_t ticket;  /* the writer's, for its latest version */
};

struct jobs {
    struct sampler *sampler;
    struct writer *writer;
    const struct config *config;
    struct helper *helper;
    struct worker *worker;
    struct owner *owners; /* a cache by key, or NULL */
    struct shares *shares;
    char host_name[256];

    struct job **open; /* oldest first; one that has ended stays until its energy is known */
    size_t n_open;
    struct recent *recent; /* oldest first */
    size_t n_recent;
    int64_t last_key;
    uint64_t ticket; /* covers every start and end so far */

    int64_t pause_until_ns;     /* an admin's pause; 0 for none */
    bool replaying;             /* the events are past ones, so no sample belongs to any of them */
    bool scheduler_has_cgroups; /* as far as discovery has seen */
    int64_t drained_ns;
    int64_t paid_until_ns[61]; /* by uid: how far ahead a user's starts have used their allowance */

    /* Called when a run starts, ends or changes, and so when jobs_next_wake_ns() may have. */
    void (*changed)(void *context);
    /* Called with a cgroup that a hook named, so that its removal is noticed. */
    void (*watch)(void *context, const char *cgroup);
    void *context;
};

/* Takes the runs from runs_load_latest(), and carries on with those that are still running. */
void jobs_restore(struct jobs *jobs, struct run_list *runs);

/* Stores every open run as running, for the next daemon, and frees the table. */
void jobs_release(struct jobs *jobs);

/* The open run of that id or alias, or NULL. */
struct job *jobs_find(const struct jobs *jobs, int64_t scope, const char *id);
struct job *jobs_by_key(const struct jobs *jobs, int64_t key);
struct recent *jobs_find_recent(const struct jobs *jobs, int64_t scope, const char *id);
struct recent *jobs_recent_by_key(const struct jobs *jobs, int64_t key);

/* A new run that starts at the last sample. */
struct job *jobs_add(struct jobs *jobs, int64_t scope, const char *id);

/* Opens a run again that had seemed to end. */
struct job *jobs_reopen(struct jobs *jobs, struct recent *recent);

/* Moves a run's start back by that much. */
void job_backdate(struct job *job, int64_t by_ns);

/* After any change to how a job is found or described: stores it and brings all else in step. */
void jobs_commit(struct jobs *jobs, struct job *job);
void jobs_commit_recent(struct jobs *jobs, struct recent *recent);

/* Ends the run at the last sample, or at `time_us` if that is not 0. The job may be freed. */
void jobs_end(struct jobs *jobs, struct job *job, enum run_state state, int64_t time_us);

/* Whether a user may have one more of the things that interrupt every CPU: 100 a second after a
 * burst, and fewer as jobs_bill() adds the event loop's time that they took. */
bool jobs_allow(struct jobs *jobs, int64_t uid);
void jobs_bill(struct jobs *jobs, int64_t uid, int64_t cpu_ns);

/* Takes a sample and charges the jobs. Unless it is a tick, `due_ns` is not used. */
void jobs_sample(struct jobs *jobs, enum sample_kind kind, int64_t due_ns);

/* Closes the ended runs that have got their energy and their node-wide totals. */
void jobs_retire_settled(struct jobs *jobs);

/* Queues every open run for the database; `whole` with its threads and steps. */
void jobs_checkpoint(struct jobs *jobs, bool whole);

/* Ends the runs whose process has gone without a word. */
void jobs_reap(struct jobs *jobs);

/* When jobs_wake() has work that should not wait for a tick, on the monotonic clock; or 0. */
int64_t jobs_next_wake_ns(const struct jobs *jobs);
void jobs_wake(struct jobs *jobs);

/* Closes or opens the counters, as the admin's pause and the jobs' wishes now require. */
void jobs_apply_pause(struct jobs *jobs);

/* Carries every run over to another sampler, just after the old one's last tick. */
void jobs_move_to(struct jobs *jobs, struct sampler *next);
