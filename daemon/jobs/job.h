/* One job on this node: its run's record so far, its account in the ledger, and how its tasks are
 * found. For the event loop's thread. */
#pragma once

#include "collectors/cgroup.h"
#include "collectors/process_io.h"
#include "collectors/process_times.h"
#include "daemon/jobs/event.h"
#include "daemon/jobs/job_profile.h"
#include "daemon/jobs/memory_level.h"
#include "lib/accounting/ledger.h"
#include "lib/accounting/thread_stats.h"
#include "lib/runs/timeline.h"

#define JOB_CGROUP_LIMIT 12

/* Only lifecycle/transitions.c changes a job's state. docs/architecture.md has the diagram. */
enum job_state {
    JOB_ENDED,    /* it has a record but no account; a job that is read from a run starts so */
    JOB_WAITING,  /* a prolog announced it, and it has no tasks until its cgroup appears */
    JOB_STARTING, /* its cgroup appeared after the last sample */
    JOB_RUNNING,
    JOB_STOPPING, /* it ended after the last sample, so the next one is its last */
    JOB_SETTLING, /* it has had its last sample, and waits for meters, totals or symbols */
};

/* How its tasks are told from others. Without a locator it has whole CPUs, or nothing. */
enum job_locator { LOCATOR_NONE, LOCATOR_PROCESS, LOCATOR_CGROUP };

/* What a field of the run rests on. A value is never replaced by one from earlier in this list. */
enum basis {
    BASIS_OBSERVED,    /* what its tasks were seen to do */
    BASIS_ENVIRONMENT, /* a launcher's variable */
    BASIS_KERNEL,      /* its cpuset, or the affinity or owner of its process */
    BASIS_GIVEN,       /* a start or an end said so */
};

/* What kept its figures from being whole. job_record.c has the words for each. The values are
 * stored, and those below 1 << 16 share a number with the other flags of resume_state.c. */
enum job_limit {
    LIMIT_PAUSED = 1 << 11,
    LIMIT_UNSEEN = 1 << 13, /* all that is known is that its cgroup existed */
    LIMIT_TASKS = 1 << 14,
    LIMIT_CONTESTED = 1 << 16,
    LIMIT_NO_CGROUP = 1 << 17,
    LIMIT_MISSED_CGROUP = 1 << 18,
    LIMIT_END_UNKNOWN = 1 << 19,
    LIMIT_STEPS = 1 << 20,
    LIMIT_PROFILED = 1 << 25,
    LIMIT_MEMORY = 1 << 26,
    LIMIT_MEMORY_SAMPLED = 1 << 27,
    LIMIT_OWNERS = 1 << 28,
    LIMIT_THREADS = 1 << 29,
    LIMIT_OFFLINE = 1 << 30,
    LIMIT_LAUNCHER = 1 << 21,
    LIMIT_PER_CPU = 1 << 22,
    LIMIT_UNWAITED = 1 << 24,
};

/* Beside the run's step of the same index. */
struct job_step {
    struct cgroup_id {
        enum hierarchy hierarchy;
        uint64_t inode;
    } ids[HIERARCHY_COUNT];
    size_t n_ids, n_folders;
    bool removed;              /* its last folder has gone; it ends with the next sample */
    bool stored;               /* it has not begun or ended since it was last queued for that */
    double *totals;            /* by column, since the account was opened */
    struct programs *programs; /* until it ends */
};

/* For checkpoint.c: the per-CPU totals in the database. The times are ticks', by the wall clock. */
struct job_stored_cpus {
    bool any;                /* it may have some */
    int64_t until_us;        /* they end with this tick; 0 if samples cannot be added to them */
    int64_t behind_until_us; /* the run's other totals reach this one; 0 if they go no further */
};

/* For scan_schedule.c. */
struct job_scan {
    bool under_way;
    int64_t due_ns, gap_ns; /* due_ns is 0 while one is under way */
    int64_t looked_ns;      /* when the last began; or 0 */
    int64_t numa_ns;        /* the last that read its memory maps */
    double witness_ns;      /* the CPU time of the process whose environment was used */
    struct thread_time {
        int tid;
        double cpu_ns, wait_ns;
    } * threads; /* as last seen, by tid, where there is no BPF */
    size_t n_threads;

    /* The scans of its memory have a schedule of their own. */
    bool memory_under_way;
    int64_t memory_due_ns, memory_gap_ns; /* memory_due_ns is 0 while none is planned */
    int64_t memory_paid_ns;               /* until when those so far have used its share of time */
};

/* For job_memory.c. */
struct job_memory {
    bool traced, charged;  /* whether BPF follows it, and whether it has had a memory cgroup */
    double possible_bytes; /* the highest peak that may have gone unseen */

    /* What it had before it became the job, and has still. */
    double inherited_bytes;
    double unowned_bytes;         /* the part that no known process holds */
    struct process_memory *heirs; /* its processes, as they were then */
    size_t n_heirs;
    struct pids seen;           /* its processes at the last scan */
    int64_t seen_ns;            /* when that was; or 0 */
    bool seen_from_start;       /* false after a restart */
    double traced_before_bytes; /* the most of it that can be in the BPF program's figures */

    double charge_peak_bytes, cache_bytes; /* of its memory cgroup, as last read */
    double node_shared_bytes;              /* the least that the node had in its time */

    struct memory_level level;
    double walked_bytes; /* for memory_scan.h */
};

/* For job_timeline.c: how things stood at the last look, and what has been seen since. */
struct job_timeline {
    int64_t until_us, metered_until_us[DOMAIN_COUNT]; /* by the run's wall clock */
    double totals[TIMELINE_COLUMNS];
    double measured_s, metered_s[DOMAIN_COUNT]; /* of its account */
    double memory_bytes;                        /* the most; or NAN */
    int64_t blocked_from_ns;                    /* when the earliest wait for I/O began; or 0 */
};

/* What its threads have shown so far. */
struct job_tasks {
    struct programs programs;
    bool unsorted, unsummarized; /* rows were added to the run; the run's fields lag behind them */
    bool planned;                /* it was there when a listing last planned its turns */
    bool copied;                 /* a listing has a copy of the rows as they now are */
    struct busy_count earlier; /* what its run said when it was read back; its rows have no times */
    int local_ranks;           /* on this node, by the launcher's word; or 0 */
    double root_s, user_s;     /* CPU time by who ran it, to tell the job's owner */
    int64_t first_user;
    int64_t last_active_ns; /* when one last ran, where BPF tells; or 0 */
};

/* For job_cpu_time.c. */
struct job_cpu_time {
    double last_ns; /* its cgroup's total, or NAN */
    bool kept;      /* a cgroup of its has had such a total */
    struct process_times processes;
    int64_t next_read_ns; /* a walk of many processes is not repeated before then */
    bool emptied;         /* its last task was seen to leave, so last_ns is final */
};

/* What the processes that a scheduler started say of a job's end. */
struct task_verdict {
    enum run_outcome outcome; /* unknown until one has exited or was told to */
    int exit_code;            /* or -1 */
    int64_t time_ns;
};

/* For job_facts.c. The values are stored. */
enum job_fact {
    FACT_NAME,
    FACT_ACCOUNT,
    FACT_PARTITION,
    FACT_QOS,
    FACT_CLUSTER,
    FACT_ARRAY,
    FACT_HET_JOB,
    FACT_MEMORY_LIMIT,
    FACT_TIME_LIMIT,
    FACT_COUNT,
};

/* A fact is never replaced by one from earlier in this list. */
enum fact_source {
    SOURCE_NONE,
    SOURCE_PROCESS, /* the variables of its oldest process, as they were at a scan */
    SOURCE_LAUNCH,  /* those with which the scheduler started its first task */
    SOURCE_CGROUP,  /* its cgroup's name or limit */
    SOURCE_GIVEN,   /* a start or an end */
};

struct job_facts {
    enum fact_source sources[FACT_COUNT];
    int64_t deadline_us; /* or 0 */
    bool described;      /* by some task's variables */
};

/* For job_outcome.c. */
struct job_ending {
    struct task_verdict script, tasks; /* of Slurm's batch step, and of all else */
    enum run_outcome given;            /* what an end said outright */
    enum run_outcome kill_cause;       /* why the scheduler signalled it, if it did */
    int oom_kills;             /* that BPF saw; the run has the best count from any source */
    int oom_pids[16];          /* the latest of those, since each thread may report its process */
    bool script_out_of_memory; /* one was in the batch step, or in no step */
    double oom_kills_before;   /* in a cgroup that is older than the job */
    bool new_cgroup;           /* its cgroup was made for it, so all that ended there is its own */
    int hook_code;             /* or -1 */
    bool zero_is_unsure;       /* the hook's scheduler gives 0 for a job that it ended, too */
    bool unsignalled;          /* the scheduler is known not to have ended it */
    bool no_step_failed;       /* that the scheduler knew of as the job ended */
    int restarts;              /* the scheduler's count when it started; -1 if that is not known */
    bool requeued;
};

struct job_gpus {
    uint64_t mask;  /* the slots of those that it has used */
    uint64_t given; /* by place among the node's GPUs, on that basis */
    enum basis basis;
    uint64_t own;         /* the slots of those that stand as given: see job_gpus.h */
    bool named_by_prolog; /* so the prolog and the epilog may be at work on them */
    double busy_s, watched_s;
    double unread_s;  /* for so long it held the node while an idle GPU was left alone */
    bool on_gpu;      /* it had a process on one at the last read */
    bool metered;     /* some of its GPU energy has been measured */
    char *reason;     /* why figures are missing, for its run; or NULL */
    struct pids pids; /* its processes that are on a GPU */
};

struct job {
    enum job_state state;
    struct run *run;         /* all but what is in the account */
    struct account *account; /* NULL while it is JOB_ENDED */
    char *alias;             /* another id, under which its cgroup appears */
    json_t *added_tags;      /* for job_tags.c; or NULL */
    struct {
        enum basis uid, app, cpus, cpu_count, ranks, threads;
    } basis;
    unsigned limits; /* enum job_limit */
    bool wants_pause;
    bool had_end_hook;
    bool earlier_boot; /* then its pids, inodes and monotonic times mean nothing */
    bool needs_sample; /* its cgroups have changed; it is stored after the next sample */

    /* On the monotonic clock. */
    int64_t start_ns;  /* 0 while it is JOB_STARTING, if only that sample can tell */
    int64_t opened_ns; /* since when this account has been charged */
    int64_t end_ns;    /* 0 until it is known */
    int64_t end_us;    /* the same by the wall clock, where a hook gave it; or 0 */

    enum job_locator locator;
    struct cgroup cgroups[JOB_CGROUP_LIMIT];
    size_t n_cgroups;
    double throttled_before_s; /* of a cgroup that is older than the job */
    struct job_step *steps;
    int pid; /* the process whose descendants are the job, or 0 */
    uint64_t pid_start;
    int64_t inside_key; /* without BPF, that of the job which this process is part of; or 0 */
    int64_t holder_key; /* of the job that it is `within` only by that one's CPUs; or 0 */
    uint64_t outer_tag; /* the key of the job that this process was in before */
    bool bound;         /* whether it was given `cpus`; else they are where it may run */
    struct cpus cpus;
    struct cpus reserved; /* those that its cgroups show no job can get */

    struct job_stored_cpus stored_cpus;
    struct job_cpu_time cpu_time;
    struct job_tasks tasks;
    struct job_facts facts;
    struct job_ending ending;
    struct job_scan scan;
    struct job_memory memory;
    struct process_io_set io; /* where there is no BPF */
    struct io_bytes given_io; /* by its end, if `has_given_io` */
    bool has_given_io;
    struct job_timeline timeline;
    struct job_gpus gpus;
    struct job_profile profile;
};

/* Takes the run. The job is JOB_ENDED, and knows nothing but what the run says. */
struct job *job_new(struct run *run);
void job_free(struct job *job);

/* Whether samples are still charged to it. */
static inline bool job_is_open(const struct job *job)
{
    return job->state != JOB_ENDED && job->state != JOB_SETTLING;
}

static inline bool job_is_system(const struct job *job)
{
    return job->run->scope == SCOPE_SYSTEM;
}

/* Whether its tasks can be told from others. */
static inline bool job_is_located(const struct job *job)
{
    return job->locator != LOCATOR_NONE;
}

/* Whether the BPF program, if there is one, can tell them. */
bool job_is_traceable(const struct job *job);

/* Whether it has that id or alias; false for NULL. */
bool job_is_named(const struct job *job, const char *name);

static inline void job_note_limit(struct job *job, enum job_limit limit)
{
    job->limits |= limit;
}

/* Sets the descriptive fields that a start or an end gives, but for those of job_facts.h. */
void job_describe(struct job *job, const struct job_event *event);

void job_set_cpus(struct job *job, const struct cpus *cpus, bool bound, enum basis basis);

/* Names the job inside which it runs, as far as its owner may know of that. */
void job_note_within(struct job *job, const struct job *outer);

/* Notes that a task of that uid ran in the job, which tells its owner where no hook has. */
void job_infer_owner(struct job *job, int64_t uid, double cpu_s);

/* Whether its pid still belongs to the process that it was given. */
bool job_process_exists(const struct job *job, int proc_fd);
