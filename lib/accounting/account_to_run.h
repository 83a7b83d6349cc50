/* Writes what an account has gathered into a run's record. */
#pragma once

#include "lib/accounting/ledger.h"

/* Gives the run a counter for each of the layout's events, keeping those it has. */
void run_add_counters(struct run *run, const struct layout *layout);

/* Adds the account to a prepared run's totals, and to its per-CPU totals if it has that part.
 * `runtime_s` is the run's new runtime, over which coverage is worked out. */
void run_add_account(struct run *run, const struct ledger *ledger, const struct account *account,
                     double runtime_s);

/* About how many per-CPU totals it has. */
size_t account_count_cpus(const struct ledger *ledger, const struct account *account);

/* The run's totals for that CPU, which are added if they are new. The search starts at `*place`
 * and leaves it there. */
struct run_cpu *run_find_cpu(struct run *run, size_t *place, int cpu);

/* Adds the totals by column that ledger_charge() kept for one of the run's steps. */
void run_add_step_totals(const struct run *run, struct run_step *step, const struct ledger *ledger,
                         const struct account *account, const double *totals);

/* Its CPU time and energy on all CPUs, by column of a sample; NAN where it has none. */
void account_sum(const struct ledger *ledger, const struct account *account,
                 double sums[COLUMN_EVENTS]);
