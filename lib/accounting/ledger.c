#include "lib/accounting/ledger.h"

#include "lib/accounting/cohort.h"
#include "lib/util/alloc.h"

void cpu_usage_clear_tick(struct cpu_usage *cpu_usage)
{
    cpu_usage->active = cpu_usage->touched;
    cpu_usage->touched = false;
    for (size_t i = 0; i < cpu_usage->n_columns; i++)
        cpu_usage->tick[i] = SAMPLE_MISSING;
}

struct cpu_usage *cpu_usage_new(const struct ledger *ledger, struct account *account, int cpu)
{
    const struct layout *layout = &ledger->layout;
    size_t columns = cpu == TRACK_NODE ? layout->n_columns : COLUMN_EVENTS + layout->n_cpu_events;
    struct cpu_usage *cpu_usage =
        xcalloc(1, sizeof(*cpu_usage) + columns * (sizeof(int64_t) + sizeof(double)));
    cpu_usage->account = account;
    cpu_usage->cpu = cpu;
    cpu_usage->n_columns = columns;
    cpu_usage->total = (double *)(cpu_usage->tick + columns);
    for (size_t i = 0; i < columns; i++)
        cpu_usage->total[i] = NAN;
    cpu_usage_clear_tick(cpu_usage);
    return cpu_usage;
}

static void cpu_usage_free(struct ledger *ledger, struct cpu_usage *cpu_usage)
{
    if (cpu_usage->listed) {
        struct cpu_usage **link = &ledger->first[cpu_usage->cpu + 1];
        while (*link != cpu_usage)
            link = &(*link)->next;
        *link = cpu_usage->next;
    }
    free(cpu_usage);
}

struct cpu_usage *ledger_add_cpu_usage(struct ledger *ledger, struct account *account, int cpu)
{
    if (!account->cpu_usages[cpu + 1])
        account->cpu_usages[cpu + 1] = cpu_usage_new(ledger, account, cpu);
    struct cpu_usage *cpu_usage = account->cpu_usages[cpu + 1];
    cpu_usage->listed = true;
    cpu_usage->next = ledger->first[cpu + 1];
    return ledger->first[cpu + 1] = cpu_usage;
}

struct account *account_new(const struct ledger *ledger, int64_t key, const char *job_id)
{
    struct account *account = xcalloc(1, sizeof(*account));
    account->key = key;
    account->job_id = xstrdup(job_id);
    account->cpu_usages = xcalloc(ledger->cpu_limit + 1, sizeof(struct cpu_usage *));
    account->events = xcalloc(ledger->layout.n_events, sizeof(*account->events));
    account->totals_covered_s = xcalloc(ledger->layout.n_totals, sizeof(double));
    account->idle_power_w = account->gpu_j = account->gpu_w = account->foreign_ns = NAN;
    return account;
}

struct account *ledger_open(struct ledger *ledger, int64_t key, const char *job_id)
{
    struct account *account = account_new(ledger, key, job_id);
    account->next = ledger->accounts;
    return ledger->accounts = account;
}

void account_free(struct ledger *ledger, struct account *account)
{
    cohorts_leave(ledger, account);
    for (int i = 0; i <= ledger->cpu_limit; i++)
        if (account->cpu_usages[i])
            cpu_usage_free(ledger, account->cpu_usages[i]);
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        free(account->unmetered[domain]);
    free(account->cpu_usages);
    free(account->events);
    free(account->totals_covered_s);
    free(account->job_id);
    free(account);
}

struct ledger *ledger_new(const struct layout *layout, int cpu_limit)
{
    struct ledger *ledger = xcalloc(1, sizeof(*ledger));
    ledger->layout = *layout;
    ledger->cpu_limit = cpu_limit;
    ledger->package_of = xcalloc(cpu_limit, sizeof(int));
    ledger->first = xcalloc(cpu_limit + 1, sizeof(struct cpu_usage *));
    ledger->present = xcalloc(cpu_limit, sizeof(bool));
    ledger->busy_ns = xcalloc(cpu_limit, sizeof(double));
    ledger->left_ns = xcalloc(cpu_limit, sizeof(double));
    ledger->counts = xcalloc(cpu_limit * layout->n_cpu_events, sizeof(struct count));
    ledger->left = xcalloc(cpu_limit * layout->n_cpu_events, sizeof(struct count));
    ledger->node_counts = xcalloc(layout->n_events, sizeof(struct count));
    ledger->member_counts = xcalloc(layout->n_cpu_events, sizeof(struct count));
    ledger->shares = xcalloc(cpu_limit, sizeof(double));
    ledger->node_taken = xcalloc(layout->n_events, sizeof(double));
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        ledger->total_j[domain] = ledger->unattributed_j[domain] = ledger->unattributed_w[domain] =
            NAN;
    ledger->gpu_w = NAN;
    ledger->totals = xcalloc(layout->n_totals, sizeof(*ledger->totals));
    for (size_t i = 0; i < layout->n_totals; i++)
        ledger->totals[i].since_start = ledger->totals[i].per_s = NAN;
    ledger->rest = ledger_open(ledger, 0, NULL);
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    while (ledger->accounts) {
        struct account *account = ledger->accounts;
        ledger->accounts = account->next;
        account_free(ledger, account);
    }
    free(ledger->package_of);
    free(ledger->first);
    free(ledger->present);
    free(ledger->busy_ns);
    free(ledger->left_ns);
    free(ledger->counts);
    free(ledger->left);
    free(ledger->node_counts);
    free(ledger->node_taken);
    free(ledger->totals);
    free(ledger->tracks);
    free(ledger->member_counts);
    free(ledger->shares);
    free(ledger);
}

void ledger_retire(struct account *account)
{
    account->retired = true;
    account->cpus = NULL;
}

static void forfeit(struct ledger *ledger, struct cpu_usage *cpu_usage)
{
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        if (!isnan(cpu_usage->total[COLUMN_ENERGY + domain]))
            ledger->unattributed_j[domain] += cpu_usage->total[COLUMN_ENERGY + domain] / 1e6;
    cpu_usage->weights = (struct energy_weights){0};
    cpu_usage->has_weights = false;
    cpu_usage_clear_tick(cpu_usage);
}

void ledger_revoke(struct ledger *ledger, struct account *account)
{
    for (struct member *member = account->memberships; member; member = member->next_own) {
        member_revoke(ledger, member);
        forfeit(ledger, member->sum);
    }
    for (int i = 0; i <= ledger->cpu_limit; i++) {
        struct cpu_usage *cpu_usage = account->cpu_usages[i];
        if (!cpu_usage)
            continue;
        struct cpu_usage *rest = ledger_cpu_usage(ledger, ledger->rest, cpu_usage->cpu);
        for (size_t column = 0; column < cpu_usage->n_columns; column++)
            if (sample_is_value(cpu_usage->tick[column]))
                cpu_usage_add(rest, column, (double)cpu_usage->tick[column]);
        /* The unattributed share holds all the time that a CPU was online, to begin with. */
        cpu_usage->weights.held_ns = 0;
        energy_weights_add(&rest->weights, &cpu_usage->weights);
        forfeit(ledger, cpu_usage);
    }
    account->window_ns = account->whole_ns = 0;
    account->gpu_w = NAN;
    ledger_retire(account);
}

void ledger_begin(struct ledger *ledger, double span_ns)
{
    ledger->span_ns = span_ns;
    ledger->now_ns += (int64_t)span_ns;
    ledger->window_ns += span_ns;
    ledger->averaged = false;
    ledger->n_present = 0;
    memset(ledger->present, 0, ledger->cpu_limit * sizeof(bool));
    for (size_t event = 0; event < ledger->layout.n_events; event++)
        ledger->node_counts[event] = COUNT_MISSING;
}

void ledger_add_cpu(struct ledger *ledger, int cpu, const struct usage *usage)
{
    size_t events = ledger->layout.n_cpu_events;
    ledger->n_present += !ledger->present[cpu];
    ledger->present[cpu] = true;
    ledger->busy_ns[cpu] = ledger->left_ns[cpu] = usage->cpu_ns;
    memcpy(&ledger->counts[cpu * events], usage->counts, events * sizeof(struct count));
    memcpy(&ledger->left[cpu * events], usage->counts, events * sizeof(struct count));
}

static void add_count(struct cpu_usage *cpu_usage, size_t event, struct count count)
{
    size_t column = COLUMN_EVENTS + event;
    if (count_is_resting(count) && cpu_usage->tick[column] == SAMPLE_MISSING)
        cpu_usage->tick[column] = SAMPLE_RESTING;
    cpu_usage_add(cpu_usage, column, count.value);
}

/* An event that was not counted spoils a weight only where there was work to count. */
static double work_of(const struct usage *usage, int event)
{
    if (event < 0)
        return NAN;
    double value = usage->counts[event].value;
    return isnan(value) && !(usage->cpu_ns > 0) ? 0 : value;
}

void ledger_book(const struct ledger *ledger, struct cpu_usage *cpu_usage,
                 const struct usage *usage)
{
    const struct layout *layout = &ledger->layout;
    cpu_usage_add(cpu_usage, COLUMN_CPU_NS, usage->cpu_ns);
    /* A correction for stolen time may exceed the interval's own; a sample is never negative. */
    if (sample_is_value(cpu_usage->tick[COLUMN_CPU_NS]))
        cpu_usage->tick[COLUMN_CPU_NS] = MAX(cpu_usage->tick[COLUMN_CPU_NS], 0);
    for (size_t event = 0; event < layout->n_cpu_events; event++)
        add_count(cpu_usage, event, usage->counts[event]);
    cpu_usage->has_weights = true;
    energy_weights_add(&cpu_usage->weights,
                       &(struct energy_weights){0, usage->cpu_ns > 0 ? usage->cpu_ns : 0,
                                                work_of(usage, layout->cycles),
                                                work_of(usage, layout->misses)});
}

static void tally(struct event_tally *event, struct count count, double weight)
{
    if (count_is_resting(count))
        event->rested_ns += weight;
    else if (count.coverage > 0) {
        event->counted_ns += weight;
        event->sample_coverage += weight * count.coverage;
    }
}

/* Takes `part` from `left`, without letting rounding or scaling turn it negative. */
static void deduct(double *left, double part)
{
    if (!isnan(part))
        *left = *left >= 0 ? MAX(*left - part, 0) : *left - part;
}

void ledger_charge(struct ledger *ledger, struct account *account, int cpu,
                   const struct usage *usage, double *step, bool nested)
{
    size_t events = ledger->layout.n_cpu_events;
    struct cpu_usage *cpu_usage = ledger_cpu_usage(ledger, account, cpu);
    cpu_usage->nested = account->nested = nested;
    cpu_usage->sample_ns += usage->cpu_ns;
    ledger_book(ledger, cpu_usage, usage);

    /* The small floor lets idle intervals count where there are no others. */
    double weight = (usage->cpu_ns > 0 ? usage->cpu_ns : 0) + ledger->span_ns * 1e-6;
    /* The steps of /proc/stat would beat against the turns, and favour some events. */
    if (ledger->coarse_time)
        weight = ledger->span_ns;
    account->sample_weight += weight;
    if (ledger->layout.misses >= 0)
        account->sample_misses += usage->counts[ledger->layout.misses].value;
    if (step)
        step[COLUMN_CPU_NS] = add_measured(step[COLUMN_CPU_NS], usage->cpu_ns);
    if (!nested)
        deduct(&ledger->left_ns[cpu], usage->cpu_ns);
    for (size_t event = 0; event < events; event++) {
        struct count count = usage->counts[event];
        tally(&account->events[event], count, weight);
        if (step)
            step[COLUMN_EVENTS + event] = add_measured(step[COLUMN_EVENTS + event], count.value);
        if (!nested)
            deduct(&ledger->left[cpu * events + event].value, count.value);
    }
}

void ledger_hold(struct ledger *ledger, struct account *account, int cpu)
{
    if (cpu >= ledger->cpu_limit || !ledger->present[cpu])
        return;
    struct cpu_usage *cpu_usage = ledger_cpu_usage(ledger, account, cpu);
    cpu_usage->nested = account->nested;
    cpu_usage->has_weights = true;
    cpu_usage->weights.held_ns += ledger->span_ns;
}

/* The node's mean coverage of each event, and its cache misses; worked out once an interval. */
static double average_node(struct ledger *ledger)
{
    const struct layout *layout = &ledger->layout;
    if (ledger->averaged)
        return ledger->node_misses;
    ledger->averaged = true;
    int cpus = 0;
    double misses = layout->misses < 0 ? NAN : 0;
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++) {
        if (!ledger->present[cpu])
            continue;
        const struct count *counts = &ledger->counts[cpu * layout->n_cpu_events];
        cpus++;
        for (size_t event = 0; event < layout->n_cpu_events; event++)
            ledger->node_counts[event].coverage += MAX(counts[event].coverage, 0);
        if (layout->misses >= 0)
            misses += counts[layout->misses].value;
    }
    for (size_t event = 0; cpus && event < layout->n_cpu_events; event++)
        ledger->node_counts[event].coverage /= cpus;
    return ledger->node_misses = misses;
}

/* Memory traffic cannot be counted for a job. It goes by last-level misses, as DRAM energy does. */
static void share_node_events(struct ledger *ledger, struct account *account, bool whole)
{
    const struct layout *layout = &ledger->layout;
    for (size_t event = layout->n_cpu_events; event < layout->n_events; event++) {
        struct count count = ledger->node_counts[event];
        double share = whole ? 1 : ratio(account->sample_misses, average_node(ledger));
        if (isnan(count.value * share)) {
            if (!isnan(count.value) && layout->misses >= 0 &&
                account->events[layout->misses].rested_ns > 0)
                account->events[event].rested_ns += ledger->span_ns;
            continue;
        }
        struct cpu_usage *cpu_usage = ledger_cpu_usage(ledger, account, TRACK_NODE);
        cpu_usage->nested = account->nested;
        cpu_usage_add(cpu_usage, COLUMN_EVENTS + event, count.value * share);
        account->events[event].counted_ns += ledger->span_ns;
        account->events[event].covered_s += count.coverage * ledger->span_ns / NS_PER_S;
        if (!account->nested)
            ledger->node_taken[event] += count.value * share;
    }
}

/* The mean coverage of the account's own CPUs. */
static double coverage_around(const struct ledger *ledger, const struct account *account,
                              size_t event)
{
    double sum = 0, count = 0;
    for (int cpu = 0; ledger->uneven && account->cpus && cpu < ledger->cpu_limit; cpu++)
        if (ledger->present[cpu] && cpus_has(account->cpus, cpu)) {
            sum += MAX(ledger->counts[cpu * ledger->layout.n_cpu_events + event].coverage, 0);
            count++;
        }
    return count ? sum / count : ledger->node_counts[event].coverage;
}

/* A job that never ran in the interval counted 0, as far as its CPUs were counting. */
static void close_asleep(struct ledger *ledger, struct account *account)
{
    average_node(ledger);
    struct cpu_usage *cpu_usage = ledger_cpu_usage(ledger, account, TRACK_NODE);
    cpu_usage->nested = account->nested;
    cpu_usage_add(cpu_usage, COLUMN_CPU_NS, 0);
    for (size_t event = 0; event < ledger->layout.n_cpu_events; event++) {
        account->events[event].sample_coverage = coverage_around(ledger, account, event);
        if (account->events[event].sample_coverage > 0)
            cpu_usage_add(cpu_usage, COLUMN_EVENTS + event, 0);
    }
    account->sample_weight = 1;
}

static void hold_node(const struct ledger *ledger, struct account *account)
{
    int64_t began_ns = ledger->now_ns - (int64_t)ledger->span_ns;
    if (account->held_until_ns != began_ns)
        account->held_from_ns = began_ns;
    account->held_until_ns = ledger->now_ns;
    account->held_node_s += ledger->span_ns / NS_PER_S;
    account->whole_ns += ledger->span_ns;
}

void ledger_close(struct ledger *ledger, struct account *account, bool whole)
{
    double span_s = ledger->span_ns / NS_PER_S;
    if (account->sample_weight == 0)
        close_asleep(ledger, account);
    for (size_t event = 0; event < ledger->layout.n_cpu_events; event++) {
        struct event_tally *each = &account->events[event];
        each->covered_s += span_s * each->sample_coverage / account->sample_weight;
        each->sample_coverage = 0;
    }
    share_node_events(ledger, account, whole);
    account->sample_weight = account->sample_misses = 0;
    account->measured_s += span_s;
    account->window_ns += ledger->span_ns;
    if (whole)
        hold_node(ledger, account);
}

void ledger_close_part(struct ledger *ledger, struct account *account, double span_ns)
{
    double interval_ns = ledger->span_ns;
    ledger->span_ns = MIN(span_ns, interval_ns);
    ledger_close(ledger, account, false);
    ledger->span_ns = interval_ns;
}

void ledger_close_unborn(struct ledger *ledger, struct account *account)
{
    double ran_ns = 0;
    if (account->sample_weight == 0)
        return;
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++)
        if (account->cpu_usages[cpu + 1])
            ran_ns = fmax(ran_ns, account->cpu_usages[cpu + 1]->total[COLUMN_CPU_NS]);
    ledger_close_part(ledger, account, ran_ns);
}

void ledger_note_foreign(struct ledger *ledger, struct account *account, const struct cpus *cpus)
{
    CPUS_FOREACH (cpu, cpus) {
        if (cpu >= ledger->cpu_limit || !ledger->present[cpu])
            continue;
        struct cpu_usage *cpu_usage = account->cpu_usages[cpu + 1];
        double others_ns = ledger->busy_ns[cpu] - (cpu_usage ? cpu_usage->sample_ns : 0);
        account->foreign_ns = add_measured(account->foreign_ns, MAX(others_ns, 0));
        if (cpu_usage)
            cpu_usage->sample_ns = 0;
    }
}

double ledger_note_offline(struct ledger *ledger, struct account *account, const struct cpus *cpus)
{
    double online = 0, known = 0;
    if (ledger->n_present == ledger->cpu_limit && cpus_next(cpus, -1) < ledger->cpu_limit)
        return cpus_next(cpus, -1) >= 0;
    /* A CPU that has been offline for all of the job's life has had none of its tasks. */
    CPUS_FOREACH (cpu, cpus)
        if (cpu < ledger->cpu_limit) {
            online += ledger->present[cpu];
            known += ledger->present[cpu] || account->cpu_usages[cpu + 1] ||
                     account_has_seen(account, cpu);
        }
    double share = online > 0 ? online / known : 0;
    for (size_t event = 0; event < ledger->layout.n_cpu_events; event++)
        account->events[event].sample_coverage *= share;
    return share;
}

double ledger_coverage(struct ledger *ledger, size_t event)
{
    average_node(ledger);
    return MAX(ledger->node_counts[event].coverage, 0);
}

/* Then the jobs' tracks say all there is of the CPU, and a track of zeros would only take room. */
static bool jobs_took_all(const struct ledger *ledger, int cpu, const struct usage *left)
{
    if (left->cpu_ns != 0 || !(ledger->busy_ns[cpu] > 0))
        return false;
    for (size_t event = 0; event < ledger->layout.n_cpu_events; event++)
        if (fabs(left->counts[event].value) > 0)
            return false;
    return true;
}

void ledger_end(struct ledger *ledger)
{
    const struct layout *layout = &ledger->layout;
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++) {
        if (!ledger->present[cpu])
            continue;
        struct cpu_usage *cpu_usage = ledger_cpu_usage(ledger, ledger->rest, cpu);
        struct usage left = {ledger->left_ns[cpu], &ledger->left[cpu * layout->n_cpu_events]};
        if (!jobs_took_all(ledger, cpu, &left))
            ledger_book(ledger, cpu_usage, &left);
        cpu_usage->has_weights = true;
        cpu_usage->weights.held_ns += ledger->span_ns;
    }
    for (size_t event = layout->n_cpu_events; event < layout->n_events; event++) {
        double left = ledger->node_counts[event].value;
        deduct(&left, ledger->node_taken[event]);
        ledger->node_taken[event] = 0;
        ledger_note(ledger, COLUMN_EVENTS + event, left);
    }
}

void ledger_note(struct ledger *ledger, size_t column, double value)
{
    cpu_usage_add(ledger_cpu_usage(ledger, ledger->rest, TRACK_NODE), column, value);
}

/* Whether the CPU usage's energy of that domain will come with a later sample. */
static bool awaits_energy(const struct ledger *ledger, const struct cpu_usage *cpu_usage,
                          int domain)
{
    return ledger->metered[domain] && cpu_usage->account->window_ns + cpu_usage->has_weights > 0 &&
           (cpu_usage->cpu == TRACK_NODE) == ledger->node_wide[domain];
}

static struct track *add_track(struct ledger *ledger, size_t *count)
{
    if (*count == ledger->tracks_capacity) {
        ledger->tracks_capacity = 2 * *count + 16;
        ledger->tracks = xrealloc(ledger->tracks, ledger->tracks_capacity, sizeof(struct track));
    }
    return &ledger->tracks[(*count)++];
}

static void emit_track(struct ledger *ledger, struct cpu_usage *cpu_usage, size_t *count)
{
    const struct account *account = cpu_usage->account;
    if (!cpu_usage->touched)
        return;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        if (cpu_usage->tick[COLUMN_ENERGY + domain] == SAMPLE_MISSING &&
            awaits_energy(ledger, cpu_usage, domain))
            cpu_usage->tick[COLUMN_ENERGY + domain] = SAMPLE_DEFERRED;
    *add_track(ledger, count) = (struct track){
        account->cohort ? track_of_cohort(account->cohort->number, cpu_usage->cpu) : cpu_usage->cpu,
        cpu_usage->nested ? -account->key : account->key,
        account->job_id,
        cpu_usage->tick,
        cpu_usage->n_columns,
        cpu_usage->nested || track_is_member(cpu_usage->cpu),
    };
}

struct sample ledger_emit(struct ledger *ledger)
{
    size_t count = 0;
    for (struct cohort *cohort = ledger->cohorts; cohort; cohort = cohort->next)
        if (cohort_take_rest(ledger, cohort))
            *add_track(ledger, &count) =
                (struct track){track_of_member(cohort->number), .values = cohort->rest_tick,
                               .n_values = cohort->members->sum->n_columns, .repeats = true};
    for (int i = 0; i <= ledger->cpu_limit; i++)
        for (struct cpu_usage *cpu_usage = ledger->first[i]; cpu_usage; cpu_usage = cpu_usage->next)
            emit_track(ledger, cpu_usage, &count);
    for (const struct cohort *cohort = ledger->cohorts; cohort; cohort = cohort->next)
        for (const struct member *member = cohort->members; member; member = member->next)
            emit_track(ledger, member->sum, &count);
    return (struct sample){.columns = ledger->layout.columns,
                           .n_columns = ledger->layout.n_columns,
                           .layout = ledger->layout.serial,
                           .tracks = ledger->tracks,
                           .n_tracks = count};
}

void ledger_next_tick(struct ledger *ledger)
{
    cohorts_next_tick(ledger);
    /* A job that has wandered over all the CPUs must not cost a visit to each at every sample. */
    for (int i = 0; i <= ledger->cpu_limit; i++)
        for (struct cpu_usage **link = &ledger->first[i], *cpu_usage; (cpu_usage = *link);) {
            cpu_usage_clear_tick(cpu_usage);
            cpu_usage->listed =
                cpu_usage->active || cpu_usage->has_weights || cpu_usage->account == ledger->rest;
            if (cpu_usage->listed)
                link = &cpu_usage->next;
            else
                *link = cpu_usage->next;
        }
    for (struct account **link = &ledger->accounts, *account; (account = *link);) {
        if (account->retired && account->window_ns == 0) {
            *link = account->next;
            account_free(ledger, account);
        } else {
            link = &account->next;
        }
    }
}
