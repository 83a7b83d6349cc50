/* One open run: its record so far, its account in the ledger, and how its tasks are found. */
#pragma once

#include "collectors/tasks.h"
#include "daemon/jobs/event.h"
#include "daemon/sampling/sampler.h"
#include "lib/accounting/thread_stats.h"

#define JOB_CGROUP_LIMIT 12
#define STEP_LIMIT 1000

/* These stay with a run after its end, in its `resume` notes. */
enum job_flag {
    GIVEN_UID = 1 << 0,
    GIVEN_APP = 1 << 1,
    GIVEN_CPUS = 1 << 2,
    GIVEN_RANKS = 1 << 3,
    GIVEN_THREADS = 1 << 4,
    GIVEN_CPU_COUNT = 1 << 5,
    SEEN_END_HOOK = 1 << 6,
    WANTS_PAUSE = 1 << 7,
    HAD_CGROUP = 1 << 8,
    HAS_CPUSET = 1 << 9,
    RANKS_FROM_ENVIRONMENT = 1 << 10,
    WAS_PAUSED = 1 << 11,
    AWAITS_CGROUP = 1 << 12, /* it has no tasks until its scheduler makes one */
    WENT_UNSEEN = 1 << 13,   /* its cgroup was gone before it was looked at */
    LOST_TASKS = 1 << 14,    /* BPF had no room to follow some process */
};

/* Beside the run's step of the same index. */
struct job_step {
    struct cgroup_id {
        enum hierarchy hierarchy;
        uint64_t inode;
    } ids[HIERARCHY_COUNT];
    size_t n_ids, n_folders;
    bool closing;
    double *totals;            /* by column, since the account was opened */
    struct programs *programs; /* until it ends */
};

struct thread_time {
    int tid;
    double cpu_ns, wait_ns;
};

struct job {
    struct run *run; /* all but what is in the account */
    struct account *account;
    unsigned flags;
    char *alias;
    int64_t origin_ns; /* its start, on the monotonic clock */
    int64_t opened_ns; /* since when this account has been charged */
    int64_t ended_ns;  /* once it has ended and only waits for its energy; otherwise 0 */

    struct cgroup cgroups[JOB_CGROUP_LIMIT];
    size_t n_cgroups;
    struct job_step *steps;
    int pid; /* the process whose descendants are the job, or 0 */
    uint64_t pid_start;
    uint64_t outer_tag; /* the key of the job that this process was in before */

    bool bound; /* whether it was given `cpus`; else they are where it may run */
    struct cpus cpus;
    double last_cpu_ns;        /* its cumulative time, where BPF does not follow it */
    double throttled_before_s; /* of a cgroup that is older than the job */
    bool contested; /* it lacked a CPU list and a cgroup, and the node was not its alone */

    struct programs programs;
    bool threads_changed, rows_added;
    struct thread_time *thread_times; /* at the last scan, by tid, where there is no BPF */
    size_t n_thread_times;
    int64_t scan_ns, scan_gap_ns; /* the next; 0 while one is under way */
    int64_t memory_ns;            /* the last that read its memory maps */
    bool scanning;
    bool unsettled, closing; /* its cgroups have changed, or gone, since cgroups_settle() */
    bool leaving;            /* it ended somewhere in the interval that is being charged */
    int64_t rest_until_ns;   /* before which its processes' time is too dear to read again */
    double root_s, user_s;   /* CPU time by who ran it, to tell its owner */
    int64_t first_user;
    bool emptied; /* its last task was seen to leave */
    bool newborn; /* it starts at the end of the interval that is being charged */
    int live_processes, live_threads; /* the most seen at once */
    double witness_ns;                /* the CPU time of the process whose environment was used */
    uint32_t gpu_mask;
    double gpu_busy_s, gpu_watched_s, gpu_bytes;
};

/* Takes the run. Its notes, if it has any, say how it is found. */
struct job *job_new(struct run *run, struct sampler *sampler);
void job_free(struct job *job);

static inline bool job_is_system(const struct job *job)
{
    return job->run->scope == SCOPE_SYSTEM;
}

/* Whether its tasks can be told from others. */
static inline bool job_is_located(const struct job *job)
{
    return job->pid || (job->flags & HAD_CGROUP);
}

/* Whether the BPF program, if there is one, can tell them. */
bool job_is_traceable(const struct job *job);

/* Sets the descriptive fields that the event gives, and returns their GIVEN_ flags. */
unsigned run_describe(struct run *run, const struct job_event *event);

void job_set_cpus(struct job *job, const struct cpus *cpus, bool bound);

/* Reads the cpuset, the peak memory and the throttling of its cgroups. */
void job_read_cgroups(struct job *job, const struct cpus *online);

/* Its tasks' cumulative CPU time, from the cgroup or else from /proc; NAN if neither says. */
double job_cpu_ns(const struct job *job, int proc_fd);

/* Finds or adds a step, and returns its index; -1 past the limit. */
int job_open_step(struct job *job, const char *name, const struct sampler *sampler);
int run_find_step(const struct run *run, const char *name);
void job_close_step(struct job *job, size_t index, int64_t now_us);

/* The run as it stands, with those parts. With `placed`, its placement is worked out too. */
struct run *job_snapshot(struct job *job, const struct sampler *sampler, unsigned parts,
                         bool placed);

/* Moves the account into the record, and opens a new one in `next` (the same, another, or NULL). */
void job_fold(struct job *job, const struct sampler *sampler, struct sampler *next);

/* Forgets all that it was charged with so far. Unless it `had_no_tasks`, that time is a gap. */
void job_start_over(struct job *job, struct sampler *sampler, bool had_no_tasks);
