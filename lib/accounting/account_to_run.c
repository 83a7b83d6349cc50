#include "lib/accounting/account_to_run.h"

#include "lib/accounting/cohort.h"
#include "lib/runs/node_totals.h"
#include "lib/util/alloc.h"

static void widen(double **values, size_t count)
{
    *values = xrealloc(*values, count, sizeof(double));
    (*values)[count - 1] = NAN;
}

void run_add_counters(struct run *run, const struct layout *layout)
{
    for (size_t event = 0; event < layout->n_events; event++) {
        const char *name = layout->columns[COLUMN_EVENTS + event];
        if (run_find_counter(run, name) >= 0)
            continue;
        *APPEND(run->counters, run->n_counters) = (struct run_counter){xstrdup(name), NAN, 0};
        for (size_t i = 0; i < run->n_per_cpu; i++)
            widen(&run->per_cpu[i].values, run->n_counters);
        for (size_t i = 0; i < run->n_steps; i++)
            widen(&run->steps[i].values, run->n_counters);
    }
}

/* What scales an event over the time that it waited its turn; NAN if the job ran, but never while
 * the event was counted. */
static double scale_of(const struct ledger *ledger, const struct account *account, size_t event)
{
    const struct event_tally *tally = &account->events[event];
    if (tally->counted_ns > 0)
        return 1 + tally->rested_ns / tally->counted_ns;
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++)
        if (account->cpu_usages[cpu + 1] && account->cpu_usages[cpu + 1]->total[COLUMN_CPU_NS] > 0)
            return NAN;
    for (const struct member *member = account->memberships; member; member = member->next_own)
        if (member->sum->total[COLUMN_CPU_NS] > 0)
            return NAN;
    return tally->covered_s > 0 ? 1 : NAN;
}

struct run_cpu *run_find_cpu(struct run *run, size_t *place, int cpu)
{
    while (*place < run->n_per_cpu && run->per_cpu[*place].cpu < cpu)
        ++*place;
    if (*place == run->n_per_cpu || run->per_cpu[*place].cpu != cpu) {
        (void)APPEND(run->per_cpu, run->n_per_cpu);
        struct run_cpu *row = &run->per_cpu[*place];
        memmove(row + 1, row, (run->n_per_cpu - 1 - *place) * sizeof(*row));
        *row = (struct run_cpu){cpu, NAN, {NAN, NAN, NAN, NAN}, missing_figures(run->n_counters)};
    }
    return &run->per_cpu[*place];
}

struct binding {
    int counter;
    double scale;
};

static void add_cpu(struct run_cpu *row, const double *totals, size_t n_columns,
                    const struct binding *bindings)
{
    /* A CPU that was held and never used counted 0. */
    bool unused = isnan(totals[COLUMN_CPU_NS]);
    row->cpu_s = add_measured(row->cpu_s, unused ? 0 : MAX(totals[COLUMN_CPU_NS], 0) / 1e9);
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        row->energy_j[domain] =
            add_measured(row->energy_j[domain], totals[COLUMN_ENERGY + domain] / 1e6);
    for (size_t event = 0; COLUMN_EVENTS + event < n_columns; event++) {
        double *value = &row->values[bindings[event].counter];
        double total = add_measured(totals[COLUMN_EVENTS + event], unused ? 0 : NAN);
        *value = add_measured(*value, total * bindings[event].scale);
    }
}

static void add_cpus(struct run *run, const struct ledger *ledger, const struct account *account,
                     const struct binding *bindings)
{
    size_t n_columns = COLUMN_EVENTS + ledger->layout.n_cpu_events, place = 0;
    struct cpus shared = {0};
    AUTO_FREE double *totals =
        account->memberships ? missing_figures((size_t)ledger->cpu_limit * n_columns) : NULL;
    for (const struct member *member = account->memberships; member; member = member->next_own)
        member_add_totals(member, totals, &shared);
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++) {
        const struct cpu_usage *own = account->cpu_usages[cpu + 1];
        const double *row = own ? own->total : NULL;
        if (totals && cpus_has(&shared, cpu)) {
            double *sum = &totals[(size_t)cpu * n_columns];
            for (size_t column = 0; row && column < n_columns; column++)
                sum[column] = add_measured(sum[column], row[column]);
            row = sum;
        }
        if (row)
            add_cpu(run_find_cpu(run, &place, cpu), row, n_columns, bindings);
    }
}

static void add_first_columns(double *sums, const struct cpu_usage *cpu_usage)
{
    for (int column = 0; cpu_usage && column < COLUMN_EVENTS; column++)
        sums[column] = add_measured(sums[column], cpu_usage->total[column]);
}

void account_sum(const struct ledger *ledger, const struct account *account,
                 double sums[COLUMN_EVENTS])
{
    for (int column = 0; column < COLUMN_EVENTS; column++)
        sums[column] = NAN;
    for (int cpu = TRACK_NODE; cpu < ledger->cpu_limit; cpu++)
        add_first_columns(sums, account->cpu_usages[cpu + 1]);
    for (const struct member *member = account->memberships; member; member = member->next_own)
        add_first_columns(sums, member->sum);
}

size_t account_count_cpus(const struct ledger *ledger, const struct account *account)
{
    size_t count = 0;
    for (const struct member *member = account->memberships; member; member = member->next_own)
        count = MAX(count, member->cohort->n_places);
    size_t own = 0;
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++)
        own += account->cpu_usages[cpu + 1] != NULL;
    return MAX(count, own);
}

static void add_totals(struct run *run, const struct cpu_usage *cpu_usage,
                       const struct binding *bindings, size_t events)
{
    double cpu_ns = cpu_usage->total[COLUMN_CPU_NS];
    run->cpu_s = add_measured(run->cpu_s, cpu_ns < 0 ? 0 : cpu_ns / 1e9);
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        run->energy_j[domain] =
            add_measured(run->energy_j[domain], cpu_usage->total[COLUMN_ENERGY + domain] / 1e6);
    for (size_t event = 0; event < events && COLUMN_EVENTS + event < cpu_usage->n_columns;
         event++) {
        double *value = &run->counters[bindings[event].counter].value;
        *value =
            add_measured(*value, cpu_usage->total[COLUMN_EVENTS + event] * bindings[event].scale);
    }
}

static void add_coverage(struct run *run, const struct account *account,
                         const struct binding *bindings, size_t events, double runtime_s)
{
    for (size_t i = 0; i < run->n_counters; i++)
        run->counters[i].coverage *= run->runtime_s > 0 ? run->runtime_s : 0;
    for (size_t event = 0; event < events; event++)
        if (!isnan(bindings[event].scale))
            run->counters[bindings[event].counter].coverage += account->events[event].covered_s;
    for (size_t i = 0; i < run->n_counters; i++) {
        double coverage = runtime_s > 0 ? run->counters[i].coverage / runtime_s : 0;
        run->counters[i].coverage = coverage > 1 - 1e-6 ? 1 : coverage;
    }
    run->runtime_s = runtime_s;
}

static void add_node_totals(struct run *run, const struct ledger *ledger,
                            const struct account *account)
{
    const struct cpu_usage *node = account->cpu_usages[TRACK_NODE + 1];
    for (size_t i = 0; i < ledger->layout.n_totals; i++) {
        size_t column = layout_total_column(&ledger->layout, i);
        double value = node ? node->total[column] : NAN;
        if (ledger->totals[i].offered || !isnan(value))
            run_add_total(run, ledger->layout.columns[column], value, account->totals_covered_s[i]);
    }
}

void run_add_account(struct run *run, const struct ledger *ledger, const struct account *account,
                     double runtime_s)
{
    size_t events = ledger->layout.n_events;
    AUTO_FREE struct binding *bindings = xcalloc(events, sizeof(*bindings));
    for (size_t event = 0; event < events; event++)
        bindings[event] = (struct binding){
            run_find_counter(run, ledger->layout.columns[COLUMN_EVENTS + event]),
            scale_of(ledger, account, event),
        };
    for (int cpu = TRACK_NODE; cpu < ledger->cpu_limit; cpu++) {
        const struct cpu_usage *cpu_usage = account->cpu_usages[cpu + 1];
        if (cpu_usage)
            add_totals(run, cpu_usage, bindings, events);
    }
    for (const struct member *member = account->memberships; member; member = member->next_own)
        add_totals(run, member->sum, bindings, events);
    if (run->parts & RUN_CPUS)
        add_cpus(run, ledger, account, bindings);
    add_coverage(run, account, bindings, events, runtime_s);
    add_node_totals(run, ledger, account);

    if (account->measured_s > 0)
        run->measured_s = add_measured(run->measured_s, account->measured_s);
    run->held_node_s = add_measured(run->held_node_s, account->held_node_s);
    run->foreign_cpu_s = add_measured(run->foreign_cpu_s, account->foreign_ns / 1e9);
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        if (account->metered_s[domain] > 0) {
            run->metered_s[domain] = add_measured(
                run->metered_s[domain], account->metered_s[domain] + account->still_s[domain]);
            run->energy_j[domain] = add_measured(run->energy_j[domain], 0);
        }
    run->energy_method = MAX(run->energy_method, account->energy_method);
    if (!isnan(account->idle_power_w))
        run->idle_power_w = account->idle_power_w;
}

void run_add_step_totals(const struct run *run, struct run_step *step, const struct ledger *ledger,
                         const struct account *account, const double *totals)
{
    step->cpu_s = add_measured(step->cpu_s, totals[COLUMN_CPU_NS] / 1e9);
    for (size_t event = 0; event < ledger->layout.n_cpu_events; event++) {
        size_t column = COLUMN_EVENTS + event;
        double *value = &step->values[run_find_counter(run, ledger->layout.columns[column])];
        *value = add_measured(*value, totals[column] * scale_of(ledger, account, event));
    }
}
