/* What the BPF program and its reader share. Uses no headers, as both sides compile it. */
#pragma once

typedef unsigned int abi_u32;
typedef unsigned long long abi_u64;

#define EXACT_COUNTERS 32 /* on one CPU at one time */
#define EXACT_LEVELS 16   /* of cgroups */
#define EXACT_METERS 4    /* that one CPU reads at its own ticks */

/* Each CPU has a ring of entries, and a ring of the banks that they make up. */
#define EXACT_ENTRIES 64
#define EXACT_BANKS 16
/* A bank is searched in order at each change of owner. More owners go to the spill map. */
#define EXACT_BANK_ENTRIES 16

/* As `ticks_from_ns`: CPUs close no bank by themselves. */
#define EXACT_HELD (~0ULL)

enum hierarchy {
    HIERARCHY_NONE = -1,
    HIERARCHY_UNIFIED,
    HIERARCHY_CPUSET,
    HIERARCHY_FREEZER,
    HIERARCHY_CPUACCT,
    HIERARCHY_MEMORY,
    HIERARCHY_CPU,
    HIERARCHY_COUNT,
};

/* The maps that all CPUs and users share. A user gets a place in one only while they have fewer
 * than are free, so no user can fill it. */
enum exact_pool {
    POOL_SPILL, /* the entries that their CPU's bank had no room for */
    POOL_LINEAGES,
    POOL_THREADS,
    POOL_COMMANDS,
    POOL_TAGS,
    POOL_SPACES, /* the address spaces whose memory is followed */
    POOL_COUNT,
};

/* Fixed when the program is loaded. */
struct exact_shape {
    abi_u32 cpus;
    abi_u32 counters; /* readings in an entry */
    abi_u32 slots;    /* places in the perf array for each CPU; its meters have the last ones */
    abi_u32 places[POOL_COUNT];
    abi_u32 page_bytes;
};

/* The arguments of the flush program. */
enum exact_command { EXACT_CLOSE, EXACT_UPDATE, EXACT_CALIBRATE, EXACT_SET_TAG, EXACT_SET_JOB };
struct exact_request {
    abi_u64 command;
    abi_u64 pid, uid, tag;  /* for EXACT_SET_TAG */
    abi_u64 owner, job_key; /* for EXACT_SET_JOB */
};

struct exact_reading {
    abi_u64 value, enabled_ns, running_ns;
};

/* Storage I/O. A sleep counts when it ends. */
struct exact_io {
    abi_u64 read_bytes, write_bytes;
    abi_u64 blocked_ns, longest_ns; /* all sleeps, and the longest one */
};

/* An owner's anonymous pages on all CPUs, after the changes that one CPU saw. */
struct exact_pages {
    abi_u64 time_ns; /* of the last change; 0 if there was none */
    abi_u32 least, most, last;
};

/* What one owner used of one CPU in the time of a bank. An owner is a set of cgroups and a tag; 0
 * stands for those that found no room. cpu_ns is negative where it corrects an earlier one.
 */
struct exact_entry {
    abi_u64 owner;
    long long cpu_ns;
    struct exact_io io;
    struct exact_pages pages;
    struct exact_reading readings[];
};

/* In the spill map, an entry's `owner` is that of the one spilled before it, which makes a list. */
struct exact_spill_key {
    abi_u64 owner;
    abi_u32 cpu, bank;
};

struct exact_list {
    abi_u32 generation, count;
    abi_u32 slots[EXACT_COUNTERS];
};

/* One CPU's entries between two samples. Entries and banks are numbered from the start, and lie in
 * their rings by the remainder. */
struct exact_bank {
    abi_u32 first, used;
    abi_u64 last_spilled;         /* the head of its list in the spill map, or 0 */
    abi_u64 closed_ns;            /* on the monotonic clock */
    abi_u64 meters[EXACT_METERS]; /* their counts, if the CPU's timer closed it */
};

/* Only its own CPU writes this, but for the last members. A closed bank is the reader's. */
struct exact_cpu {
    abi_u64 task, css_set, tag, owner;
    abi_u64 since_ns, read_ns, runtime_ns, charged_ns, delay_ns;
    long long pending_ns;
    abi_u64 read_bytes, write_bytes; /* the task's, when it was last charged */
    abi_u64 slept_ns, woke_ns;       /* its sleep, until that is charged; or 0 and anything */
    struct exact_io io;              /* this and `pages` are pending too */
    struct exact_pages pages;
    abi_u64 pages_owner;
    abi_u32 pid, tid;
    abi_u32 entry;   /* the current one's index among all CPUs' */
    abi_u32 bank;    /* the open one's number */
    abi_u64 spilled; /* if this is not 0, the current entry's owner in the spill map */
    struct exact_bank open;
    abi_u32 wakeup_sent, flushing;
    abi_u64 disagreements, overflows;
    struct exact_list list;
    struct exact_reading last[EXACT_COUNTERS];
    abi_u64 fired_ns; /* when its timer last did */
    struct exact_bank closed[EXACT_BANKS];

    /* The reader writes these. */
    struct exact_list wanted;
    abi_u32 meters;                     /* how many it has */
    abi_u32 watched;                    /* the CPU whose timer this one's keeps an eye on */
    abi_u32 banks_taken, entries_taken; /* the places of these are free, and zero, again */
} __attribute__((aligned(64)));

struct exact_globals {
    abi_u32 record_threads, use_tags;
    abi_u32 sample;  /* counts the daemon's samples, from 1 */
    abi_u32 refused; /* some user found no room */
    struct exact_pool_use {
        abi_u32 epoch; /* changes when the daemon empties the pool */
        int used;
        abi_u32 crowded; /* some user is near their limit */
    } pools[POOL_COUNT];
    abi_u32 pid_level;
    abi_u32 sample_wanted; /* the daemon should take one before the next tick */
    abi_u32 new_environments;
    abi_u32 changed; /* a cgroup or a CPU has come or gone */
    abi_u64 pid_namespace;
    abi_u64 ticks_from_ns; /* from then on, each CPU's timer closes its bank */
    abi_u64 overdue_ns;    /* a timer that has not fired for so long has stopped */

    /* For profiles: see profile_abi.h. */
    abi_u32 profile_at_ticks; /* each CPU's timer takes a sample too */
    abi_u32 profile_epoch;    /* changes when the daemon has forgotten some files */
    abi_u64 profile_secret;   /* so that no user can make a file with the key of another's */
    abi_u64 lost_leaves;
};

/* By uid. */
struct exact_user {
    struct exact_user_use {
        abi_u32 epoch; /* of the pool, when `used` was counted */
        int used;
        abi_u32 refused_in; /* the last sample in which they found no room */
    } pools[POOL_COUNT];
};

/* By process. */
struct exact_tag {
    abi_u64 tag;
    abi_u64 uid; /* whose place it takes */
};

/* An owner's cgroups and their ancestors, as inode numbers, by level. Deeper ones are left out. */
struct exact_lineage {
    abi_u64 tag;
    abi_u32 inodes[HIERARCHY_COUNT][EXACT_LEVELS];
};

struct exact_thread_key {
    abi_u64 owner;
    abi_u32 tid;
    unsigned short cpu, exec_id;
};

/* By owner: some of Slurm's variables, as a step's first task got them. Each ends in a NUL. */
#define EXACT_ENVIRONMENTS 128
struct exact_environment {
    abi_u64 time_ns, size, uid;
    char text[2024];
};

/* A process is a root if its parent is in other cgroups, as is a task that a scheduler started. */
enum {
    ENDING_ROOT_EXITED = 1,     /* with `status` */
    ENDING_ROOT_TERMINATED = 2, /* it was sent SIGTERM or SIGKILL from other cgroups */
    ENDING_OUT_OF_MEMORY = 4,   /* the OOM killer chose it, root or not */
};

struct exact_ending {
    abi_u32 flags;
    abi_u32 status; /* as wait() gives it */
    abi_u64 time_ns;
    abi_u64 other_owner; /* that of the parent, or of the signal's sender */
    char other_name[16];
};

#define EXACT_PATH_BYTES 320

/* One for each executable and user, and for each process of an interpreter. */
struct exact_command_line {
    abi_u32 path_size, size, cut;
    abi_u32 unused;
    char path[EXACT_PATH_BYTES]; /* its components, last first, each with a NUL */
    char arguments[688];         /* `size` bytes, of an interpreter; with `cut`, there are more */
};

struct exact_thread {
    long long cpu_ns;
    abi_u64 wait_ns;
    /* The most memory that its owner had when this thread took more, and the same for a job. */
    abi_u32 peak_pages, job_peak_pages;
    abi_u64 job_key;
    abi_u64 first_ns, last_ns; /* when it ran, on the monotonic clock; last_ns may be 0 */
    struct exact_ending ending;
    abi_u64 command; /* the key of its exact_command_line, or 0 */
    abi_u32 pid, uid;
    char name[16];
    char exe[64]; /* empty if the thread had already left its memory */
};
