/* The books: each interval's counts and energy, divided between jobs and an unattributed share that
 * together always make up the node's. It allocates only when a job first appears on a CPU.
 *
 * For each sample: ledger_begin(); for each CPU ledger_add_cpu(); any number of ledger_charge() and
 * ledger_hold(); ledger_close() for each account; ledger_end(). Now and then ledger_settle(), and
 * at each tick ledger_emit(). */
#pragma once

#include "lib/accounting/delta.h"
#include "lib/accounting/energy_split.h"
#include "lib/samples/sample.h"
#include "lib/util/cpus.h"

struct layout {
    const char *const *columns; /* as lib/samples/sample.h orders them */
    size_t n_columns;
    size_t n_events, n_cpu_events;
    int cycles, misses; /* indexes among the events counted per CPU, or -1 */
    uint64_t serial;
    size_t n_totals; /* node-wide totals, whose columns follow the events */
};

/* One account's part of one CPU, of TRACK_NODE, or as a member of all its cohort's CPUs. */
struct cpu_usage {
    struct account *account;
    struct cpu_usage *next; /* on the same CPU */
    int cpu;
    bool listed;      /* it is among its CPU's, which it leaves after a tick without use */
    bool nested;      /* another job is charged with the same */
    bool touched;     /* since the last tick */
    bool has_weights; /* since energy was last settled */
    bool active;      /* it was touched in the last whole tick */
    double sample_ns; /* its CPU time since ledger_note_foreign() last looked */
    struct energy_weights weights;
    size_t n_columns;
    double *total; /* by column; NAN until something is added */
    int64_t tick[];
};

/* How far one event was counted for an account. */
struct event_tally {
    double covered_s;
    double counted_ns, rested_ns; /* the account's CPU time while it was, or waited its turn */
    double sample_coverage;       /* weighted by sample_weight */
};

struct account {
    int64_t key;
    char *job_id;
    const struct cpus *cpus; /* where its tasks may run, or NULL. The owner sets this. */
    struct account *next;
    struct cpu_usage **cpu_usages; /* by CPU + 1 */
    struct member *memberships;    /* see cohort.h */
    struct cohort *cohort;         /* whose own account this is; or NULL */
    const struct cpus *holding;    /* as a member, since energy was last settled; or NULL */
    struct event_tally *events;
    double measured_s, metered_s[DOMAIN_COUNT];
    double idle_power_w, foreign_ns;
    int energy_method;
    bool nested, retired;

    double sample_weight, sample_misses;
    double window_ns, whole_ns; /* since energy was last settled */
    double window_j, gpu_j, gpu_s;
    double gpu_w; /* its part of the GPUs' power, as their driver last gave it; or NAN */

    /* By domain. Time in which the meters stood still counts once they move again. */
    double still_s[DOMAIN_COUNT];
    char *unmetered[DOMAIN_COUNT]; /* why it last went without energy; or NULL */

    double held_node_s;
    int64_t held_from_ns, held_until_ns; /* the latest unbroken time that it held the whole node */
    double *totals_covered_s;            /* by node-wide total */
};

/* Some of one CPU in this interval: `counts` has the events counted per CPU. */
struct usage {
    double cpu_ns;
    const struct count *counts;
};

/* What a meter read since energy was last settled. */
struct pool {
    enum domain domain;
    int package; /* -1 for the whole node */
    double joules, idle_w;
    double average_s;        /* it is of so long a time before, where that matters; or 0 */
    const char *fault;       /* why `joules` is NAN, as a clause; or NULL */
    const char *indivisible; /* why only a job that holds the node gets any, likewise */
};

/* When a read on another thread began and ended: its values are of some moment between. */
struct read_time {
    int64_t began_ns, ended_ns;
};

/* Something that is counted only for the node as a whole, and read now and then. */
struct node_total {
    bool offered;       /* the node has it. The owner sets this. */
    double since_start; /* all that was read; NAN before any */
    double per_s;       /* between the last two reads */
    /* What is not booked yet. Between equal times there is nothing. */
    double amount;
    struct read_time from, until;
    int64_t covered_until_ns; /* for the job that got the last amount; 0 if none did */
};

struct ledger {
    struct layout layout;
    int cpu_limit;
    int *package_of;  /* by CPU; -1 where it is not known. The owner fills this in. */
    bool coarse_time; /* CPU time comes in steps of 10 ms. The owner sets this. */
    bool uneven;      /* some CPUs count less than others. The owner sets this. */
    struct account *rest, *accounts;
    struct cpu_usage **first; /* by CPU + 1 */
    struct cohort *cohorts;

    /* This interval. `left` is what has not been charged yet. */
    double span_ns;
    int64_t now_ns; /* its end: the sum of all spans, so a first one from 0 makes it the clock */
    bool *present;
    int n_present;
    double *busy_ns, *left_ns;
    struct count *counts, *left; /* by CPU, then event */
    struct count *node_counts;   /* by event: node-wide values; mean coverage for all */
    double *node_taken, node_misses;
    bool averaged;

    double window_ns;
    double total_j[DOMAIN_COUNT], unattributed_j[DOMAIN_COUNT], unattributed_w[DOMAIN_COUNT];
    double gpu_w;         /* the sum of the accounts', or NAN */
    int64_t gpu_until_ns; /* when that is out of date */
    bool metered[DOMAIN_COUNT];
    bool node_wide[DOMAIN_COUNT]; /* booked under TRACK_NODE rather than CPUs */
    struct node_total *totals;
    struct track *tracks;
    size_t tracks_capacity;
    struct count *member_counts; /* these two are scratch for cohort.c: by event, and by CPU */
    double *shares;
};

/* Borrows the layout's names. */
struct ledger *ledger_new(const struct layout *layout, int cpu_limit);
void ledger_free(struct ledger *ledger);

/* The ledger owns the account, and frees it after ledger_retire(), once its energy and
 * its last sample are out. */
struct account *ledger_open(struct ledger *ledger, int64_t key, const char *job_id);
void ledger_retire(struct account *account);

/* Gives all that the account has gathered since the last tick back to the unattributed share, and
 * retires it. */
void ledger_revoke(struct ledger *ledger, struct account *account);

void ledger_begin(struct ledger *ledger, double span_ns);
void ledger_add_cpu(struct ledger *ledger, int cpu, const struct usage *usage);

/* `step` (may be NULL) has a total for each column too. A nested charge is not taken from what is
 * left, and goes into a nested track. */
void ledger_charge(struct ledger *ledger, struct account *account, int cpu,
                   const struct usage *usage, double *step, bool nested);

/* The CPU was the account's for the interval, used or not. */
void ledger_hold(struct ledger *ledger, struct account *account, int cpu);

/* Ends the interval for an account that was measured in it. `whole` if it held the whole node. */
void ledger_close(struct ledger *ledger, struct account *account, bool whole);

/* The same for one that existed for only so much of the interval. */
void ledger_close_part(struct ledger *ledger, struct account *account, double span_ns);

/* The same for one that began in the interval: as long ago as it is known to have run. */
void ledger_close_unborn(struct ledger *ledger, struct account *account);

/* Before ledger_close(): adds what others ran on those CPUs to the account's foreign time. */
void ledger_note_foreign(struct ledger *ledger, struct account *account, const struct cpus *cpus);

/* Before ledger_close(), for an account that is charged by those CPUs: lowers its coverage to the
 * share of them that is online, and returns that. At 0 it was not measured, and is not closed. */
double ledger_note_offline(struct ledger *ledger, struct account *account, const struct cpus *cpus);
void ledger_end(struct ledger *ledger);

/* The share of the last sample in which the node counted an event. */
double ledger_coverage(struct ledger *ledger, size_t event);

/* Records a column of the node's own, such as a single meter. */
void ledger_note(struct ledger *ledger, size_t column, double value);

/* GPU energy is split by its reader; NULL is the unattributed share. */
void ledger_charge_gpu(struct ledger *ledger, struct account *account, double joules,
                       double span_s);

/* Whether the next split goes by the GPUs' power, and their driver is about to give it. Without it,
 * a job that has just started would get none of that part. */
bool ledger_awaits_gpus(const struct ledger *ledger);

/* Splits the pools by the weights gathered since the last call. A domain with any pool of NAN is
 * missing for that time. A pool of the GPUs takes the place of their driver's energy, which then
 * only says whose it is. */
void ledger_settle(struct ledger *ledger, const struct pool *pools, size_t count);

/* The tick's tracks, which last until ledger_next_tick(). The caller sets the times. */
struct sample ledger_emit(struct ledger *ledger);
void ledger_next_tick(struct ledger *ledger);

/* Takes a node-wide total's amount since its read before, or NAN. It goes to the account that held
 * the node from before that read until this one, and otherwise to the unattributed share. */
void ledger_add_total(struct ledger *ledger, size_t index, double amount, struct read_time read);

/* After each ledger_end(): books the reads that came too long after the sample before. */
void ledger_book_totals(struct ledger *ledger);

/* Whether a read is needed now, because an account has begun or ceased to hold the node. */
bool ledger_wants_total(const struct ledger *ledger, size_t index);

/* Whether an account held the node in the last interval, or one may in the next. */
bool ledger_node_may_be_held(const struct ledger *ledger);

/* Whether all that an account is due has reached it: its energy, and any read of totals that can
 * still come in time. */
bool ledger_is_settled(const struct ledger *ledger, const struct account *account);

static inline size_t layout_total_column(const struct layout *layout, size_t index)
{
    return COLUMN_EVENTS + layout->n_events + index;
}

/* For the ledger's own files. */
struct account *account_new(const struct ledger *ledger, int64_t key, const char *job_id);
void account_free(struct ledger *ledger, struct account *account);
struct cpu_usage *cpu_usage_new(const struct ledger *ledger, struct account *account, int cpu);
void cpu_usage_clear_tick(struct cpu_usage *cpu_usage);
void ledger_book(const struct ledger *ledger, struct cpu_usage *cpu_usage,
                 const struct usage *usage);
struct cpu_usage *ledger_add_cpu_usage(struct ledger *ledger, struct account *account, int cpu);

static inline struct cpu_usage *ledger_cpu_usage(struct ledger *ledger, struct account *account,
                                                 int cpu)
{
    struct cpu_usage *cpu_usage = account->cpu_usages[cpu + 1];
    return cpu_usage && cpu_usage->listed ? cpu_usage : ledger_add_cpu_usage(ledger, account, cpu);
}

static inline void cpu_usage_add(struct cpu_usage *cpu_usage, size_t column, double value)
{
    if (isnan(value))
        return;
    int64_t *tick = &cpu_usage->tick[column];
    int64_t whole = sample_of(value);
    *tick = sample_is_value(*tick) ? *tick + whole : whole;
    cpu_usage->total[column] = add_measured(cpu_usage->total[column], value);
    cpu_usage->touched = true;
}
