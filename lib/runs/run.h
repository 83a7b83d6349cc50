/* The record of one run of a job: what the daemon measures, the store keeps and the API shows.
 * A record owns all that it points to. Unknown is NAN for figures, NULL for text, -1 for integers
 * and 0 for times. Everything that can be derived from a record (ratios, findings) is left out. */
#pragma once

#include "lib/util/base.h"

enum domain { DOMAIN_PACKAGE, DOMAIN_DRAM, DOMAIN_NODE, DOMAIN_GPU, DOMAIN_COUNT };
enum run_state { RUN_RUNNING, RUN_FINISHED, RUN_LOST };

/* How a finished run ended. UNKNOWN is shown as null. */
enum run_outcome {
    OUTCOME_UNKNOWN,
    OUTCOME_COMPLETED,
    OUTCOME_FAILED,
    OUTCOME_OUT_OF_MEMORY,
    OUTCOME_TIMEOUT,
    OUTCOME_CANCELLED,
    OUTCOME_REQUEUED,
    OUTCOME_KILLED, /* by the scheduler, for a cause that is not known */
};

/* Best first; a run keeps the worst that it needed. NONE is shown as null. */
enum attribution { ATTRIBUTION_NONE, ATTRIBUTION_EXACT, ATTRIBUTION_CPUS, ATTRIBUTION_APPORTIONED };
enum energy_method { ENERGY_NONE, ENERGY_MEASURED, ENERGY_APPORTIONED };

/* CPUs on which the generic events mean the same: see lib/events/meaning.h. Snapshots store these
 * numbers. UNKNOWN, shown as null, is for a run that does not say; MIXED is for a merged one. */
enum cpu_family {
    FAMILY_UNKNOWN,
    FAMILY_INTEL,
    FAMILY_XEON_PHI,
    FAMILY_AMD,
    FAMILY_ARM,
    FAMILY_POWER,
    FAMILY_OTHER,
    FAMILY_MIXED,
};

/* Indexed by the enumerations above, and ended by "". The name of NONE is NULL. */
extern const char *const domain_names[];
extern const char *const run_state_names[];
extern const char *const run_outcome_names[];
extern const char *const attribution_names[];
extern const char *const energy_method_names[];
extern const char *const cpu_family_names[];

/* The `scope` of ids that admins and schedulers give. Any other scope is an ordinary user's uid. */
#define SCOPE_SYSTEM (-1)

/* The clause of `reason` for a job that was given a node and never started a task there. */
#define RUN_REASON_NO_TASK "the job has had no cgroup, and so no task, on this node"

/* How a clause of `reason` starts where the true peak may have been higher. */
#define RUN_REASON_LOWER_PEAK "peak memory is a lower bound"

struct run_counter {
    char *name;
    double value;    /* scaled for the time that it shared the PMU, but not for gaps */
    double coverage; /* the share of the run during which it was really counted */
};

/* Something that is counted only for the node as a whole, while the run held the node. */
struct run_total {
    char *name; /* ends in its unit */
    double value;
    double covered_s; /* the time that `value` covers */
};

struct run_cpu {
    int cpu;
    double cpu_s;
    double energy_j[DOMAIN_COUNT];
    double *values; /* one for each of the run's counters */
};

struct run_step {
    char *name; /* "0", "batch" */
    char *app;
    int64_t start_us, end_us;
    double cpu_s;
    double *values; /* one for each of the run's counters */
};

/* On its way to the database, a run may have zeros in place of steps that are stored already. */
static inline bool step_is_left_out(const struct run_step *step)
{
    return !step->name && !step->values;
}

/* The time that one thread spent on one CPU. The rows of a thread are next to each other. Threads
 * past the daemon's limit are summed under pid and tid 0. */
struct run_thread {
    int pid, tid, cpu;
    char name[16];
    double cpu_s;
    double wait_s; /* ready to run there, but waiting for the CPU */
    /* When it was first and last seen, on the monotonic clock. These are not stored; 0 if unknown.
     */
    int64_t first_ns, last_ns;
};

struct run_memory {
    int numa; /* the kernel's node number */
    double bytes;
};

/* The bulky parts of a record, loaded and copied only on request. */
enum run_part {
    RUN_CPUS = 1 << 0,
    RUN_STEPS = 1 << 1,
    RUN_THREADS = 1 << 2, /* with the memory per NUMA node */
    RUN_TIMELINE = 1 << 3,
    RUN_PROFILE = 1 << 4,
    RUN_ATTACHMENTS = RUN_TIMELINE | RUN_PROFILE,   /* those in run_attachments.h */
    RUN_SHOWN_PARTS = RUN_STEPS | RUN_TIMELINE,     /* what run_to_json() and the findings use */
    RUN_MERGED_PARTS = RUN_STEPS | RUN_ATTACHMENTS, /* what a job on several nodes has */
    RUN_ALL_PARTS = RUN_CPUS | RUN_STEPS | RUN_THREADS | RUN_ATTACHMENTS,
};

#define FIELD_TYPE_TEXT char *
#define FIELD_TYPE_INTEGER int64_t
#define FIELD_TYPE_TIME int64_t /* microseconds since 1970 */
#define FIELD_TYPE_FIGURE double
#define FIELD_TYPE_CHOICE int /* one of the enumerations above */

struct run {
#define FIELD(type, member, ...) FIELD_TYPE_##type member;
#define DOMAINS(member, ...) double member[DOMAIN_COUNT];
#include "lib/runs/run_fields.def"
#undef FIELD
#undef DOMAINS

    int overbooked_cpus;   /* from placement_note_affinity(); 0 if none was seen; never stored */
    double work_imbalance; /* from run_summarize_profile(); 0 if it is not known; never stored */
    int sharers;           /* owners besides the first: see run_share() */
    double memory_bytes;   /* what a running job holds now; 0 if that is not known; never stored */

    /* For the finding: borrowed, and set only on a shallow copy that is about to be shown. */
    const struct slow_nodes *slow_nodes;

    struct run_counter *counters;
    size_t n_counters;
    struct run_total *node_totals;
    size_t n_node_totals;

    unsigned parts; /* which of the parts below are present; an absent one is not an empty one */
    struct run_cpu *per_cpu; /* by ascending CPU */
    size_t n_per_cpu;
    struct run_step *steps;
    size_t n_steps;
    struct run_thread *thread_times;
    size_t n_thread_times;
    struct run_memory *memory;
    size_t n_memory;
    struct timeline *timeline; /* NULL if it has none, as after an import or a prune */
    struct profile *profile;   /* NULL without a sample: see lib/profile/run_profile.h */
};

/* A running run about which nothing is known. */
struct run *run_new(void);

/* A deep copy, with those of `parts` that `run` has. */
struct run *run_copy(const struct run *run, unsigned parts);

/* The run itself, for one more owner, on any thread, to read and then free. That owner may not look
 * at its parts, and no owner may change anything else. */
struct run *run_share(const struct run *run);

/* Moves the parts and steps that `run` lacks over from another version of it. */
void run_take_parts(struct run *run, struct run *older);

/* Frees those parts and marks them absent. */
void run_drop_parts(struct run *run, unsigned parts);
void run_clear_totals(struct run *run);
void run_free(struct run *run);
DEFINE_AUTO(struct run *, run_free)
#define AUTO_RUN AUTO(run_free)

/* The node's energy, which includes the other domains; or their sum, where it was not measured or
 * is less. */
double energy_widest(const double energy_j[DOMAIN_COUNT]);

/* The time that it covers, given that of each domain. */
double energy_widest_time(const double energy_j[DOMAIN_COUNT],
                          const double metered_s[DOMAIN_COUNT]);

/* The time that each domain's energy covers; NAN where there is none. */
void run_metered_times(const struct run *run, double metered_s[DOMAIN_COUNT]);

/* The run's widest energy; for a merged run, the sum of each node's own. */
double run_energy_total(const struct run *run);

/* The time that it covers; NAN without it. */
double run_metered_total(const struct run *run);

/* The time that an amount covers: `covered_s` where that is known, or else the runtime. */
static inline double covered_time(double covered_s, double runtime_s)
{
    return covered_s > 0 ? covered_s : runtime_s;
}

/* How many nodes the run's figures cover. */
static inline int64_t run_covered_nodes(const struct run *run)
{
    return MAX(run->merged_nodes, 1);
}

/* The most memory that it needed on one node. */
static inline double run_node_peak_memory(const struct run *run)
{
    return run->merged_nodes > 1 ? run->node_peak_memory_bytes : run->peak_memory_bytes;
}

/* The memory that it was given on each node, on average. */
static inline double run_node_memory_limit(const struct run *run)
{
    return run->memory_limit_bytes > 0 ? run->memory_limit_bytes / (double)run_covered_nodes(run)
                                       : NAN;
}

static inline bool run_peak_is_lower_bound(const struct run *run)
{
    return run->reason && strstr(run->reason, RUN_REASON_LOWER_PEAK);
}

/* Whether it had its nodes to itself. */
static inline bool run_held_nodes(const struct run *run)
{
    return run->held_node_s >= 0.9 * covered_time(run->measured_s, run->runtime_s);
}

static inline bool run_lacks_nodes(const struct run *run)
{
    return run->nodes > run_covered_nodes(run);
}

/* Whether it is known not to have succeeded. */
bool run_failed(const struct run *run);

/* Whether it rests on an ordinary user's word, and so counts in that user's own view alone: they
 * gave its application or size, or it is a start and an end with no work seen between them. */
bool run_is_claimed(const struct run *run);

/* Gives `to` the usual_* members of `from`. */
void run_copy_usual(struct run *to, const struct run *from);

/* The index of the step of that name, or -1. */
int run_find_step(const struct run *run, const char *name);

/* The index of the counter of exactly that name, or -1. */
int run_find_counter(const struct run *run, const char *name);

/* Owns its runs. A zeroed one is empty. */
struct run_list {
    struct run **runs;
    size_t count;
};
void run_list_add(struct run_list *list, struct run *run);
void run_list_release(struct run_list *list);
#define AUTO_RUN_LIST __attribute__((cleanup(run_list_release)))
