#include "lib/accounting/ledger.h"

#include "lib/util/alloc.h"

static void clear_tick(struct holding *holding)
{
    holding->active = holding->touched;
    holding->touched = false;
    for (size_t i = 0; i < holding->n_columns; i++)
        holding->tick[i] = SAMPLE_MISSING;
}

struct holding *ledger_add_holding(struct ledger *ledger, struct account *account, int cpu)
{
    const struct layout *layout = &ledger->layout;
    size_t columns = cpu == TRACK_NODE ? layout->n_columns : COLUMN_EVENTS + layout->n_cpu_events;
    struct holding *holding =
        xcalloc(1, sizeof(*holding) + columns * (sizeof(int64_t) + sizeof(double)));
    holding->account = account;
    holding->cpu = cpu;
    holding->n_columns = columns;
    holding->total = (double *)(holding->tick + columns);
    for (size_t i = 0; i < columns; i++)
        holding->total[i] = NAN;
    clear_tick(holding);
    holding->next = ledger->first[cpu + 1];
    ledger->first[cpu + 1] = account->holdings[cpu + 1] = holding;
    ledger->tracks = xrealloc(ledger->tracks, ++ledger->n_holdings, sizeof(struct track));
    return holding;
}

struct account *ledger_open(struct ledger *ledger, int64_t key, const char *job_id)
{
    struct account *account = xcalloc(1, sizeof(*account));
    account->key = key;
    account->job_id = xstrdup(job_id);
    account->holdings = xcalloc(ledger->cpu_limit + 1, sizeof(struct holding *));
    account->events = xcalloc(ledger->layout.n_events, sizeof(*account->events));
    account->idle_power_w = account->gpu_j = account->foreign_ns = NAN;
    account->next = ledger->accounts;
    ledger->accounts = account;
    return account;
}

static void account_free(struct ledger *ledger, struct account *account)
{
    for (int i = 0; i <= ledger->cpu_limit; i++) {
        if (!account->holdings[i])
            continue;
        struct holding **link = &ledger->first[i];
        while (*link && *link != account->holdings[i])
            link = &(*link)->next;
        *link = account->holdings[i]->next;
        free(account->holdings[i]);
        ledger->n_holdings--;
    }
    free(account->holdings);
    free(account->events);
    free(account->job_id);
    free(account);
}

struct ledger *ledger_new(const struct layout *layout, int cpu_limit)
{
    struct ledger *ledger = xcalloc(1, sizeof(*ledger));
    ledger->layout = *layout;
    ledger->cpu_limit = cpu_limit;
    ledger->package_of = xcalloc(cpu_limit, sizeof(int));
    ledger->first = xcalloc(cpu_limit + 1, sizeof(struct holding *));
    ledger->present = xcalloc(cpu_limit, sizeof(bool));
    ledger->busy_ns = xcalloc(cpu_limit, sizeof(double));
    ledger->left_ns = xcalloc(cpu_limit, sizeof(double));
    ledger->counts = xcalloc(cpu_limit * layout->n_cpu_events, sizeof(struct count));
    ledger->left = xcalloc(cpu_limit * layout->n_cpu_events, sizeof(struct count));
    ledger->node_counts = xcalloc(layout->n_events, sizeof(struct count));
    ledger->node_taken = xcalloc(layout->n_events, sizeof(double));
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        ledger->total_j[domain] = ledger->unattributed_j[domain] = ledger->unattributed_w[domain] =
            NAN;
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
    free(ledger->tracks);
    free(ledger);
}

void ledger_retire(struct account *account)
{
    account->retired = true;
}

void ledger_revoke(struct ledger *ledger, struct account *account)
{
    for (int i = 0; i <= ledger->cpu_limit; i++) {
        struct holding *holding = account->holdings[i];
        if (!holding)
            continue;
        struct holding *rest = ledger_holding(ledger, ledger->rest, holding->cpu);
        for (size_t column = 0; column < holding->n_columns; column++)
            if (sample_is_value(holding->tick[column]))
                holding_add(rest, column, (double)holding->tick[column]);
        for (int domain = 0; domain < DOMAIN_COUNT; domain++)
            if (!isnan(holding->total[COLUMN_ENERGY + domain]))
                ledger->unattributed_j[domain] += holding->total[COLUMN_ENERGY + domain] / 1e6;
        claim_add(&rest->claim, &holding->claim);
        holding->claim = (struct claim){0};
        holding->claims = false;
        clear_tick(holding);
    }
    account->window_ns = account->whole_ns = 0;
    ledger_retire(account);
}

void ledger_begin(struct ledger *ledger, double span_ns)
{
    ledger->span_ns = span_ns;
    ledger->window_ns += span_ns;
    ledger->surveyed = false;
    memset(ledger->present, 0, ledger->cpu_limit * sizeof(bool));
    for (size_t event = 0; event < ledger->layout.n_events; event++)
        ledger->node_counts[event] = COUNT_MISSING;
}

void ledger_add_cpu(struct ledger *ledger, int cpu, const struct usage *usage)
{
    size_t events = ledger->layout.n_cpu_events;
    ledger->present[cpu] = true;
    ledger->busy_ns[cpu] = ledger->left_ns[cpu] = usage->cpu_ns;
    memcpy(&ledger->counts[cpu * events], usage->counts, events * sizeof(struct count));
    memcpy(&ledger->left[cpu * events], usage->counts, events * sizeof(struct count));
}

static void add_count(struct holding *holding, size_t event, struct count count)
{
    size_t column = COLUMN_EVENTS + event;
    if (count_is_resting(count) && holding->tick[column] == SAMPLE_MISSING)
        holding->tick[column] = SAMPLE_RESTING;
    holding_add(holding, column, count.value);
}

/* An event that was not counted spoils a claim only where there was work to count. */
static double work_of(const struct usage *usage, int event)
{
    if (event < 0)
        return NAN;
    double value = usage->counts[event].value;
    return isnan(value) && !(usage->cpu_ns > 0) ? 0 : value;
}

static void book(const struct ledger *ledger, struct holding *holding, const struct usage *usage)
{
    const struct layout *layout = &ledger->layout;
    holding_add(holding, COLUMN_CPU_NS, usage->cpu_ns);
    /* A correction for stolen time may exceed the interval's own; a sample is never negative. */
    if (sample_is_value(holding->tick[COLUMN_CPU_NS]))
        holding->tick[COLUMN_CPU_NS] = MAX(holding->tick[COLUMN_CPU_NS], 0);
    for (size_t event = 0; event < layout->n_cpu_events; event++)
        add_count(holding, event, usage->counts[event]);
    holding->claims = true;
    claim_add(&holding->claim,
              &(struct claim){0, usage->cpu_ns > 0 ? usage->cpu_ns : 0,
                              work_of(usage, layout->cycles), work_of(usage, layout->misses)});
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
    struct holding *holding = ledger_holding(ledger, account, cpu);
    holding->nested = account->nested = nested;
    holding->sample_ns += usage->cpu_ns;
    book(ledger, holding, usage);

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
    struct holding *holding = ledger_holding(ledger, account, cpu);
    holding->nested = account->nested;
    holding->claims = true;
    holding->claim.held_ns += ledger->span_ns;
}

/* The node's mean coverage of each event, and its cache misses; worked out once an interval. */
static double survey_node(struct ledger *ledger)
{
    const struct layout *layout = &ledger->layout;
    if (ledger->surveyed)
        return ledger->node_misses;
    ledger->surveyed = true;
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

/* Memory traffic cannot be counted for a job, so it goes by cache misses, as DRAM energy does. */
static void share_node_events(struct ledger *ledger, struct account *account, bool whole)
{
    const struct layout *layout = &ledger->layout;
    for (size_t event = layout->n_cpu_events; event < layout->n_events; event++) {
        struct count count = ledger->node_counts[event];
        double share = whole ? 1 : ratio(account->sample_misses, survey_node(ledger));
        if (isnan(count.value * share)) {
            if (!isnan(count.value) && layout->misses >= 0 &&
                account->events[layout->misses].rested_ns > 0)
                account->events[event].rested_ns += ledger->span_ns;
            continue;
        }
        struct holding *holding = ledger_holding(ledger, account, TRACK_NODE);
        holding->nested = account->nested;
        holding_add(holding, COLUMN_EVENTS + event, count.value * share);
        account->events[event].counted_ns += ledger->span_ns;
        account->events[event].covered_s += count.coverage * ledger->span_ns / NS_PER_S;
        if (!account->nested)
            ledger->node_taken[event] += count.value * share;
    }
}

/* A job that never ran in the interval counted 0, as far as the node was counting. */
static void close_asleep(struct ledger *ledger, struct account *account)
{
    survey_node(ledger);
    struct holding *holding = ledger_holding(ledger, account, TRACK_NODE);
    holding->nested = account->nested;
    holding_add(holding, COLUMN_CPU_NS, 0);
    for (size_t event = 0; event < ledger->layout.n_cpu_events; event++) {
        account->events[event].sample_coverage = ledger->node_counts[event].coverage;
        if (ledger->node_counts[event].coverage > 0)
            holding_add(holding, COLUMN_EVENTS + event, 0);
    }
    account->sample_weight = 1;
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
    account->whole_ns += whole ? ledger->span_ns : 0;
}

void ledger_close_unborn(struct ledger *ledger, struct account *account)
{
    double interval_ns = ledger->span_ns, ran_ns = 0;
    if (account->sample_weight == 0)
        return;
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++)
        if (account->holdings[cpu + 1])
            ran_ns = fmax(ran_ns, account->holdings[cpu + 1]->total[COLUMN_CPU_NS]);
    ledger->span_ns = MIN(ran_ns, interval_ns);
    ledger_close(ledger, account, false);
    ledger->span_ns = interval_ns;
}

void ledger_note_foreign(struct ledger *ledger, struct account *account, const struct cpus *cpus)
{
    CPUS_FOREACH (cpu, cpus) {
        if (cpu >= ledger->cpu_limit || !ledger->present[cpu])
            continue;
        struct holding *holding = account->holdings[cpu + 1];
        double others_ns = ledger->busy_ns[cpu] - (holding ? holding->sample_ns : 0);
        account->foreign_ns = add_measured(account->foreign_ns, MAX(others_ns, 0));
        if (holding)
            holding->sample_ns = 0;
    }
}

double ledger_coverage(struct ledger *ledger, size_t event)
{
    survey_node(ledger);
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
        struct holding *holding = ledger_holding(ledger, ledger->rest, cpu);
        struct usage left = {ledger->left_ns[cpu], &ledger->left[cpu * layout->n_cpu_events]};
        if (!jobs_took_all(ledger, cpu, &left))
            book(ledger, holding, &left);
        holding->claims = true;
        holding->claim.held_ns += ledger->span_ns;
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
    holding_add(ledger_holding(ledger, ledger->rest, TRACK_NODE), column, value);
}

/* Whether the holding's energy of that domain will come with a later sample. */
static bool awaits_energy(const struct ledger *ledger, const struct holding *holding, int domain)
{
    return ledger->metered[domain] && holding->account->window_ns + holding->claims > 0 &&
           (holding->cpu == TRACK_NODE) == ledger->node_wide[domain];
}

struct sample ledger_emit(struct ledger *ledger)
{
    size_t count = 0;
    for (int i = 0; i <= ledger->cpu_limit; i++)
        for (struct holding *holding = ledger->first[i]; holding; holding = holding->next) {
            if (!holding->touched)
                continue;
            for (int domain = 0; domain < DOMAIN_COUNT; domain++)
                if (holding->tick[COLUMN_ENERGY + domain] == SAMPLE_MISSING &&
                    awaits_energy(ledger, holding, domain))
                    holding->tick[COLUMN_ENERGY + domain] = SAMPLE_DEFERRED;
            int64_t key = holding->account->key;
            ledger->tracks[count++] =
                (struct track){holding->cpu, holding->nested ? -key : key, holding->account->job_id,
                               holding->tick, holding->n_columns};
        }
    return (struct sample){.columns = ledger->layout.columns,
                           .n_columns = ledger->layout.n_columns,
                           .layout = ledger->layout.serial,
                           .tracks = ledger->tracks,
                           .n_tracks = count};
}

void ledger_next_tick(struct ledger *ledger)
{
    for (int i = 0; i <= ledger->cpu_limit; i++)
        for (struct holding *holding = ledger->first[i]; holding; holding = holding->next)
            clear_tick(holding);
    for (struct account **link = &ledger->accounts, *account; (account = *link);) {
        if (account->retired && account->window_ns == 0) {
            *link = account->next;
            account_free(ledger, account);
        } else {
            link = &account->next;
        }
    }
}
