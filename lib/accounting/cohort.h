/* Jobs that share the same CPUs on the same terms. Each has the same part of every one of those
 * CPUs, so the cohort is charged once for each CPU, and each member once for all of them. The work
 * for a sample is then that of the jobs plus the CPUs, not their product.
 *
 * For each sample: cohorts_form(); ledger_charge() for each cohort's account; for each member
 * member_charge() and member_hold(); cohort_close() for each cohort. */
#pragma once

#include "lib/accounting/ledger.h"

/* A job on its way into a cohort. */
struct applicant {
    struct account *account;
    const struct cpus *cpus; /* NULL keeps it out of any */
    int terms;               /* only equals go together */
    bool nested;
    double cpu_ns; /* in this interval; where all have NAN, they share evenly */

    struct member *member; /* result: NULL if it is to be charged by itself */
    bool leads;            /* result: it is the first of its cohort */
    size_t first, alike;   /* for cohorts_form() alone */
};

struct member {
    struct cohort *cohort;
    struct member *next, *next_own; /* in the cohort; of the same account */
    struct cpu_usage *sum;          /* over the cohort's CPUs */
    struct cpus seen;               /* those that were online in its time */
    double *by_cpu[]; /* up to the last tick: by column, then place; NULL for an empty column */
};

struct cohort {
    struct cohort *next;
    int number; /* as in lib/samples/sample.h */
    int terms;
    struct cpus cpus;
    int *places; /* those CPUs as a list */
    size_t n_places;
    struct account *account; /* has its part of each CPU, and is not among the ledger's accounts */
    struct member *members;
    struct energy_weights forfeited; /* of members that were revoked since energy was settled */

    /* This interval. */
    int applicants, holders;
    double cpu_ns; /* the applicants' sum */
    struct cpus present;
    double *charged; /* by column */

    int64_t *rest_tick; /* by column: see cohort_take_rest() */
};

/* Puts those applicants into cohorts of whom enough have the same CPUs and terms. */
void cohorts_form(struct ledger *ledger, struct applicant *applicants, size_t count);

/* Gives it its part of what the cohort was charged in this interval. */
void member_charge(struct ledger *ledger, const struct applicant *applicant);

/* As ledger_hold() for each of the cohort's CPUs. */
void member_hold(struct ledger *ledger, struct member *member);

void cohort_close(struct ledger *ledger, struct cohort *cohort);

/* Adds all that the member has had of each CPU to `totals`, which is by CPU and then column, and
 * the CPUs to `cpus`. */
void member_add_totals(const struct member *member, double *totals, struct cpus *cpus);

/* The rest is for the ledger's own files. */

/* Whether the account has had that CPU as a member. */
bool account_has_seen(const struct account *account, int cpu);
void member_revoke(struct ledger *ledger, struct member *member);

/* Before a tick is emitted. Where the cohort had the same part of each of its CPUs, so had the
 * unattributed share. Its time and counts then move into the cohort's tracks, and their sums are
 * in `rest_tick`, as a further member's. Returns whether they did. */
bool cohort_take_rest(struct ledger *ledger, struct cohort *cohort);
void cohorts_next_tick(struct ledger *ledger);

/* Frees the account's memberships, and each cohort that is then empty. */
void cohorts_leave(struct ledger *ledger, struct account *account);
