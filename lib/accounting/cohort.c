#include "lib/accounting/cohort.h"

#include "lib/util/alloc.h"

/* Below these a cohort saves next to nothing. */
enum { LEAST_MEMBERS = 4, LEAST_CPUS = 8 };
/* A membership keeps its totals until the job ends, so one whose CPUs keep changing gets no more.
 */
enum { MEMBERSHIP_LIMIT = 6 };

/* Stands for "not measured" in `by_cpu`. Unlike NAN it needs no test in a sum: adding it changes
 * nothing, and adding anything else to it, even 0, gives that. */
#define UNSET (-0.0)

static size_t n_columns(const struct cohort *cohort)
{
    return cohort->members->sum->n_columns;
}

static bool same_cpus(const struct cpus *a, const struct cpus *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

static bool number_is_taken(const struct ledger *ledger, int number)
{
    for (const struct cohort *cohort = ledger->cohorts; cohort; cohort = cohort->next)
        if (cohort->number == number)
            return true;
    return false;
}

static struct cohort *find_cohort(struct ledger *ledger, const struct applicant *applicant)
{
    struct cohort *cohort = ledger->cohorts;
    while (cohort &&
           (cohort->terms != applicant->terms || cohort->account->nested != applicant->nested ||
            !same_cpus(&cohort->cpus, applicant->cpus)))
        cohort = cohort->next;
    if (cohort)
        return cohort;
    /* Numbers follow the clock, so that none comes twice in a minute, even across a restart. */
    int number = (int)(ledger->now_ns / NS_PER_MS % COHORT_LIMIT);
    while (number_is_taken(ledger, number))
        number = (number + 1) % COHORT_LIMIT;
    cohort = xcalloc(1, sizeof(*cohort));
    *cohort = (struct cohort){ledger->cohorts, number, applicant->terms, *applicant->cpus};
    CPUS_FOREACH (cpu, applicant->cpus)
        if (cpu < ledger->cpu_limit)
            *APPEND(cohort->places, cohort->n_places) = cpu;
    cohort->account = account_new(ledger, 0, NULL);
    cohort->account->cohort = cohort;
    cohort->account->nested = applicant->nested;
    cohort->rest_tick = xcalloc(ledger->layout.n_columns, sizeof(int64_t));
    cohort->charged = missing_figures(ledger->layout.n_columns);
    return ledger->cohorts = cohort;
}

static struct member *find_member(struct ledger *ledger, struct cohort *cohort,
                                  struct account *account)
{
    for (struct member *member = account->memberships; member; member = member->next_own)
        if (member->cohort == cohort)
            return member;
    struct cpu_usage *sum = cpu_usage_new(ledger, account, track_of_member(cohort->number));
    struct member *member = xcalloc(1, sizeof(*member) + sum->n_columns * sizeof(double *));
    *member = (struct member){cohort, cohort->members, account->memberships, sum};
    sum->nested = cohort->account->nested;
    return cohort->members = account->memberships = member;
}

static bool may_join(const struct applicant *applicant)
{
    int memberships = 0;
    for (const struct member *each = applicant->account->memberships; each; each = each->next_own)
        memberships++;
    return applicant->cpus && memberships < MEMBERSHIP_LIMIT &&
           cpus_count(applicant->cpus) >= LEAST_CPUS;
}

static bool goes_with(const struct applicant *first, const struct applicant *other)
{
    return first->alike && first->terms == other->terms && first->nested == other->nested &&
           same_cpus(first->cpus, other->cpus);
}

static void open_interval(const struct ledger *ledger, struct cohort *cohort)
{
    cohort->applicants = cohort->holders = 0;
    cohort->cpu_ns = 0;
    cohort->present = (struct cpus){0};
    for (size_t i = 0; i < cohort->n_places; i++)
        if (ledger->present[cohort->places[i]])
            cpus_add(&cohort->present, cohort->places[i]);
}

void cohorts_form(struct ledger *ledger, struct applicant *applicants, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct applicant *each = &applicants[i];
        each->member = NULL;
        each->leads = false;
        each->first = i;
        each->alike = 0;
        if (count < LEAST_MEMBERS || !may_join(each))
            continue;
        for (each->first = 0; each->first < i && !goes_with(&applicants[each->first], each);)
            each->first++;
        applicants[each->first].alike++;
    }
    for (struct applicant *each = applicants; each < applicants + count; each++) {
        const struct applicant *first = &applicants[each->first];
        if (first->alike < LEAST_MEMBERS)
            continue;
        each->leads = each == first;
        struct cohort *cohort = each->leads ? find_cohort(ledger, each) : first->member->cohort;
        if (each->leads)
            open_interval(ledger, cohort);
        each->member = find_member(ledger, cohort, each->account);
        cohort->applicants++;
        cohort->cpu_ns += each->cpu_ns;
    }
}

void member_charge(struct ledger *ledger, const struct applicant *applicant)
{
    struct member *member = applicant->member;
    const struct cohort *cohort = member->cohort;
    const struct account *whole = cohort->account;
    struct account *account = applicant->account;
    double part =
        isnan(cohort->cpu_ns) ? 1.0 / cohort->applicants : ratio(applicant->cpu_ns, cohort->cpu_ns);
    if (!(part > 0) || whole->sample_weight == 0)
        return;
    account->nested = whole->nested;
    cpus_unite(&member->seen, &cohort->present);

    double weight = ledger->coarse_time ? 1 : part;
    account->sample_weight += weight * whole->sample_weight;
    account->sample_misses += part * whole->sample_misses;
    for (size_t event = 0; event < ledger->layout.n_cpu_events; event++) {
        const struct event_tally *all = &whole->events[event];
        double value = part * cohort->charged[COLUMN_EVENTS + event];
        ledger->member_counts[event] =
            isnan(value) && all->rested_ns > 0 ? COUNT_RESTING : (struct count){value};
        account->events[event].counted_ns += weight * all->counted_ns;
        account->events[event].rested_ns += weight * all->rested_ns;
        account->events[event].sample_coverage += weight * all->sample_coverage;
    }
    ledger_book(ledger, member->sum,
                &(struct usage){part * cohort->charged[COLUMN_CPU_NS], ledger->member_counts});
}

void member_hold(struct ledger *ledger, struct member *member)
{
    struct cohort *cohort = member->cohort;
    cohort->holders++;
    cpus_unite(&member->seen, &cohort->present);
    member->sum->account->holding = &cohort->cpus;
    member->sum->has_weights = true;
    member->sum->weights.held_ns += ledger->span_ns * (double)cohort->n_places;
}

void cohort_close(struct ledger *ledger, struct cohort *cohort)
{
    struct account *whole = cohort->account;
    CPUS_FOREACH (cpu, &cohort->present) {
        if (!cohort->holders)
            break;
        struct cpu_usage *cpu_usage = ledger_cpu_usage(ledger, whole, cpu);
        cpu_usage->nested = whole->nested;
        cpu_usage->has_weights = true;
        cpu_usage->weights.held_ns += ledger->span_ns * cohort->holders;
    }
    whole->sample_weight = whole->sample_misses = 0;
    memset(whole->events, 0, ledger->layout.n_events * sizeof(*whole->events));
    for (size_t column = 0; column < n_columns(cohort); column++)
        cohort->charged[column] = NAN;
}

/* The share of each place in what the cohort has had of that column since the last tick. */
static void find_shares(const struct cohort *cohort, size_t column, double *shares)
{
    struct cohort_sum sum = {0};
    for (size_t i = 0; i < cohort->n_places; i++) {
        const struct cpu_usage *usage = cohort->account->cpu_usages[cohort->places[i] + 1];
        int64_t item = usage ? usage->tick[column] : SAMPLE_MISSING;
        cohort_sum_add(&sum, item);
        shares[i] = sample_is_value(item) ? (double)item : NAN;
    }
    for (size_t i = 0; i < cohort->n_places; i++)
        shares[i] = isnan(shares[i]) ? UNSET : cohort_share(&sum, shares[i]);
}

static bool is_unset(double value)
{
    return value == 0 && signbit(value);
}

void member_add_totals(const struct member *member, double *totals, struct cpus *cpus)
{
    const struct cohort *cohort = member->cohort;
    AUTO_FREE double *shares = xcalloc(cohort->n_places, sizeof(*shares));
    cpus_unite(cpus, &member->seen);
    for (size_t column = 0; column < n_columns(cohort); column++) {
        int64_t pending = member->sum->tick[column];
        if (sample_is_value(pending))
            find_shares(cohort, column, shares);
        for (size_t i = 0; i < cohort->n_places; i++) {
            double value = (member->by_cpu[column] ? member->by_cpu[column][i] : UNSET) +
                           (sample_is_value(pending) ? (double)pending * shares[i] : UNSET);
            double *total = &totals[(size_t)cohort->places[i] * n_columns(cohort) + column];
            *total = add_measured(*total, is_unset(value) ? NAN : value);
        }
    }
}

bool account_has_seen(const struct account *account, int cpu)
{
    for (const struct member *member = account->memberships; member; member = member->next_own)
        if (cpus_has(&member->seen, cpu))
            return true;
    return false;
}

void member_revoke(struct ledger *ledger, struct member *member)
{
    struct cohort *cohort = member->cohort;
    AUTO_FREE double *shares = xcalloc(cohort->n_places, sizeof(*shares));
    for (size_t column = 0; column < n_columns(cohort); column++) {
        if (!sample_is_value(member->sum->tick[column]))
            continue;
        find_shares(cohort, column, shares);
        for (size_t i = 0; i < cohort->n_places; i++) {
            if (is_unset(shares[i]))
                continue;
            double part = round((double)member->sum->tick[column] * shares[i]);
            int cpu = cohort->places[i];
            cpu_usage_add(ledger_cpu_usage(ledger, cohort->account, cpu), column, -part);
            cpu_usage_add(ledger_cpu_usage(ledger, ledger->rest, cpu), column, part);
        }
    }
    struct energy_weights *weights = &member->sum->weights;
    for (size_t i = 0; i < cohort->n_places; i++) {
        struct cpu_usage *usage = cohort->account->cpu_usages[cohort->places[i] + 1];
        if (usage)
            usage->weights.held_ns =
                MAX(usage->weights.held_ns - weights->held_ns / (double)cohort->n_places, 0);
    }
    /* One that held no CPUs is taken to have held the time that it used. */
    weights->held_ns = weights->held_ns > 0 ? 0 : weights->cpu_ns;
    energy_weights_add(&cohort->forfeited, weights);
}

static bool is_energy(size_t column)
{
    return column >= COLUMN_ENERGY && column < COLUMN_EVENTS;
}

/* The sum over the places, or the mark that the rest has in that column, if the cohort's items are
 * in proportion to the rest's but for rounding. Otherwise SAMPLE_DEFERRED, which no count is. */
static int64_t sum_in_proportion(const struct ledger *ledger, const struct cohort *cohort,
                                 size_t column)
{
    double own_sum = 0, rest_sum = 0;
    int64_t mark = SAMPLE_MISSING;
    int values = 0;
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < cohort->n_places; i++) {
            const struct cpu_usage *own = cohort->account->cpu_usages[cohort->places[i] + 1];
            const struct cpu_usage *rest = ledger->rest->cpu_usages[cohort->places[i] + 1];
            int64_t a = own ? own->tick[column] : SAMPLE_MISSING;
            int64_t b = rest ? rest->tick[column] : SAMPLE_MISSING;
            if (!sample_is_value(a) || !sample_is_value(b)) {
                if (a != b)
                    return SAMPLE_DEFERRED;
                mark = MAX(mark, a);
            } else if (pass == 0) {
                own_sum += (double)a;
                rest_sum += (double)b;
                values++;
            } else if (fabs((double)a * rest_sum - (double)b * own_sum) > own_sum + rest_sum) {
                return SAMPLE_DEFERRED;
            }
        }
    return values ? sample_of(rest_sum) : mark;
}

bool cohort_take_rest(struct ledger *ledger, struct cohort *cohort)
{
    if (cohort->account->nested)
        return false;
    for (size_t column = 0; column < n_columns(cohort); column++) {
        cohort->rest_tick[column] =
            is_energy(column) ? SAMPLE_MISSING : sum_in_proportion(ledger, cohort, column);
        if (cohort->rest_tick[column] == SAMPLE_DEFERRED ||
            !sample_is_value(cohort->rest_tick[COLUMN_CPU_NS]))
            return false;
    }
    for (size_t i = 0; i < cohort->n_places; i++) {
        struct cpu_usage *own = cohort->account->cpu_usages[cohort->places[i] + 1];
        struct cpu_usage *rest = ledger->rest->cpu_usages[cohort->places[i] + 1];
        for (size_t column = 0; own && rest && column < n_columns(cohort); column++) {
            if (is_energy(column))
                continue;
            if (sample_is_value(rest->tick[column]))
                own->tick[column] += rest->tick[column];
            rest->tick[column] = SAMPLE_MISSING;
        }
    }
    return true;
}

static double *column_of(struct member *member, size_t column)
{
    if (!member->by_cpu[column]) {
        member->by_cpu[column] = xcalloc(member->cohort->n_places, sizeof(double));
        for (size_t i = 0; i < member->cohort->n_places; i++)
            member->by_cpu[column][i] = UNSET;
    }
    return member->by_cpu[column];
}

static void add_scaled(double *restrict sums, const double *restrict shares, size_t count,
                       double amount)
{
    /* In pairs, which compilers turn into vector instructions at -O2. */
    size_t i = 0;
    for (; i + 1 < count; i += 2) {
        sums[i] += amount * shares[i];
        sums[i + 1] += amount * shares[i + 1];
    }
    if (i < count)
        sums[i] += amount * shares[i];
}

void cohorts_next_tick(struct ledger *ledger)
{
    for (struct cohort *cohort = ledger->cohorts; cohort; cohort = cohort->next) {
        size_t count = cohort->n_places;
        bool any = false;
        for (const struct member *member = cohort->members; member; member = member->next)
            any |= member->sum->touched;
        for (size_t column = 0; any && column < n_columns(cohort); column++) {
            find_shares(cohort, column, ledger->shares);
            for (struct member *member = cohort->members; member; member = member->next)
                if (sample_is_value(member->sum->tick[column]))
                    add_scaled(column_of(member, column), ledger->shares, count,
                               (double)member->sum->tick[column]);
        }
        for (struct member *member = cohort->members; member; member = member->next)
            cpu_usage_clear_tick(member->sum);
    }
}

static void cohort_free(struct ledger *ledger, struct cohort *cohort)
{
    struct cohort **link = &ledger->cohorts;
    while (*link != cohort)
        link = &(*link)->next;
    *link = cohort->next;
    account_free(ledger, cohort->account);
    free(cohort->places);
    free(cohort->charged);
    free(cohort->rest_tick);
    free(cohort);
}

void cohorts_leave(struct ledger *ledger, struct account *account)
{
    while (account->memberships) {
        AUTO_FREE struct member *member = account->memberships;
        struct member **link = &member->cohort->members;
        account->memberships = member->next_own;
        while (*link != member)
            link = &(*link)->next;
        *link = member->next;
        for (size_t column = 0; column < member->sum->n_columns; column++)
            free(member->by_cpu[column]);
        free(member->sum);
        if (!member->cohort->members)
            cohort_free(ledger, member->cohort);
    }
}
