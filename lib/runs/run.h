/* The record of one run of a job: what the daemon measures, the store keeps and the API shows.
 * A record owns all that it points to. Unknown is NAN for figures, NULL for text, -1 for integers
 * and 0 for times. Everything that can be derived from a record (ratios, findings) is left out. */
#pragma once

#include "lib/util/base.h"

enum domain { DOMAIN_PACKAGE, DOMAIN_DRAM, DOMAIN_NODE, DOMAIN_GPU, DOMAIN_COUNT };
enum run_state { RUN_RUNNING, RUN_FINISHED, RUN_LOST };

/* Best first; a run keeps the worst that it needed. NONE is shown as null. */
enum attribution { ATTRIBUTION_NONE, ATTRIBUTION_EXACT, ATTRIBUTION_CPUS, ATTRIBUTION_APPORTIONED };
enum energy_method { ENERGY_NONE, ENERGY_MEASURED, ENERGY_APPORTIONED };

/* Indexed by the enumerations above, and ended by "". The name of NONE is NULL. */
extern const char *const domain_names[], *const run_state_names[], *const attribution_names[],
                                                                       *const energy_method_names[];

/* The `scope` of ids that admins and schedulers give. Any other scope is an ordinary user's uid. */
#define SCOPE_SYSTEM (-1)

struct run_counter {
    char *name;
    double value;    /* scaled for the time that it shared the PMU, but not for gaps */
    double coverage; /* the share of the run during which it was really counted */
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

/* The time that one thread spent on one CPU. The rows of a thread are next to each other. Threads
 * past the daemon's limit are summed under pid and tid 0. */
struct run_thread {
    int pid, tid, cpu;
    char name[16];
    double cpu_s;
    double wait_s; /* ready to run there, but waiting for the CPU */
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
    RUN_ALL_PARTS = RUN_CPUS | RUN_STEPS | RUN_THREADS,
};

struct run {
    int64_t key;    /* unique in one database and never reused; later runs have higher keys */
    char *id;       /* the job id: opaque text */
    int64_t scope;  /* the namespace of `id` */
    int64_t number; /* 1 for the first run of this id in its scope; the store assigns it */
    char *host;
    char *daemon_id; /* tells apart the nodes that share a host name; the store assigns it */
    int64_t uid;
    char *user, *name, *app;
    char *tags;   /* a JSON object of strings, with sorted keys */
    char *within; /* the id of the job inside which this one ran; that job has these figures too */
    int state;    /* enum run_state */
    int64_t exit_code;
    int64_t start_us, end_us;
    double runtime_s; /* by the monotonic clock; so far, while it runs */
    char *cpus;       /* the CPUs that it was given, as a list */
    int64_t cpu_count;
    int64_t ranks;   /* of the whole job, on all its nodes */
    int64_t threads; /* for each rank */
    int64_t nodes;   /* of the whole job */
    int attribution; /* enum attribution */
    char *reason;    /* why figures are missing or attribution is not exact */
    double cpu_s;
    double measured_s; /* the part of runtime_s during which cpu_s was measured */
    double peak_memory_bytes;

    int energy_method; /* enum energy_method */
    double energy_j[DOMAIN_COUNT];
    double metered_s[DOMAIN_COUNT]; /* the time that energy_j covers: power is their quotient */
    double idle_power_w;            /* of all packages, as used for apportioning */

    int64_t gpus;
    double gpu_utilization; /* 0 to 1, the mean over its GPUs and its runtime */
    double gpu_peak_memory_bytes;

    double throttled_s;   /* held back by its cgroup's CPU quota */
    double foreign_cpu_s; /* what others ran on the CPUs that it was given */
    double wait_s;        /* its threads' time ready to run, but waiting for a CPU */

    /* From placement_summarize(). */
    int64_t busy_threads;
    int64_t idle_cpus; /* given, but hardly used */
    double imbalance;
    double affinity_stability;
    double stacked_share;           /* of busy threads' time, that spent needlessly sharing a CPU */
    double remote_memory_share;     /* of its memory, that on nodes where it did not run */
    int64_t home_numa, remote_numa; /* where it mostly ran; where most remote memory was */

    /* Earlier runs of the same application, owner and configuration; the store fills these in. */
    int64_t usual_runs;
    double usual_runtime_s, usual_runtime_stddev_s;

    /* From run_merge(). Unknown for one node's own run. */
    int64_t merged_nodes;  /* how many nodes the figures cover */
    double node_imbalance; /* the highest CPU time of a node, over the mean */

    char *resume; /* the daemon's own notes for carrying on after a restart; never shown */

    struct run_counter *counters;
    size_t n_counters;

    unsigned parts; /* which of the arrays below are present; an absent one is not an empty one */
    struct run_cpu *per_cpu; /* by ascending CPU */
    size_t n_per_cpu;
    struct run_step *steps;
    size_t n_steps;
    struct run_thread *thread_times;
    size_t n_thread_times;
    struct run_memory *memory;
    size_t n_memory;
};

/* The scalar members above, so that code which copies, stores or prints them is written once. */
enum field_type { FIELD_TEXT, FIELD_INTEGER, FIELD_TIME, FIELD_FIGURE, FIELD_CHOICE };
struct run_field {
    const char *name; /* the member's; "package_j" and "package_metered_s" for the arrays */
    enum field_type type;
    size_t offset;
    const char *const *choices;
};
extern const struct run_field run_fields[]; /* ends with a NULL name */

/* The member that `field` describes, as an lvalue of `type`. */
#define RUN_FIELD(run, field, type) (*(type *)(void *)((char *)(run) + (field)->offset))

/* A running run about which nothing is known. */
struct run *run_new(void);

/* A deep copy, with those of `parts` that `run` has. */
struct run *run_copy(const struct run *run, unsigned parts);

/* Frees those parts and marks them absent. */
void run_drop_parts(struct run *run, unsigned parts);
void run_free(struct run *run);
DEFINE_AUTO(struct run *, run_free)
#define AUTO_RUN AUTO(run_free)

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
