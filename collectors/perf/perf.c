#include "collectors/perf/perf.h"

#include "collectors/perf/schedule.h"
#include "lib/util/alloc.h"

enum { ABSENT = -1, RESTING = -2 };

struct cpu_counters {
    /* The events that always count, then one group for each turn. Where nothing takes turns and
     * the groups are read one by one, the first has them all, so that one read does. */
    struct perf_group *groups;
    size_t n_groups;
    size_t turn;                   /* the group that is on the PMU, or 0 */
    bool aside;                    /* the group that takes counters is off the PMU */
    size_t read_turn;              /* the one that was, in the interval last read */
    int8_t positions[EVENT_LIMIT]; /* by native, among that interval's readings */
};

struct perf {
    struct host *host;
    const struct event_plan *plan;
    struct exact *exact;
    struct schedule schedule;
    struct cpu_counters *cpus;
    struct perf_group *uncore; /* of one event each */
    size_t n_uncore;
    bool uncore_aside, started;
};

struct perf *perf_new(struct host *host, const struct event_plan *plan, struct exact *exact)
{
    struct perf *perf = xcalloc(1, sizeof(*perf));
    *perf = (struct perf){.host = host, .plan = plan, .exact = exact};
    perf->cpus = xcalloc(host->cpu_limit, sizeof(*perf->cpus));
    for (int cpu = 0; cpu < host->cpu_limit; cpu++)
        memset(perf->cpus[cpu].positions, ABSENT, EVENT_LIMIT);
    return perf;
}

void perf_free(struct perf *perf)
{
    if (!perf)
        return;
    perf_stop(perf);
    schedule_release(&perf->schedule);
    free(perf->cpus);
    free(perf);
}

/* The group that is on the PMU, or would be; NULL if none takes a counter. */
static struct perf_group *hardware_group(const struct perf *perf, int cpu)
{
    const struct cpu_counters *counters = &perf->cpus[cpu];
    return counters->n_groups && perf_uses_counters(perf) ? &counters->groups[counters->turn]
                                                          : NULL;
}

static void set_positions(struct cpu_counters *counters)
{
    int8_t next = 0;
    memset(counters->positions, ABSENT, EVENT_LIMIT);
    for (size_t g = 0; g < counters->n_groups; g++)
        for (size_t i = 0; i < counters->groups[g].count; i++) {
            int8_t *position = &counters->positions[counters->groups[g].natives[i]];
            if (g == 0 || g == counters->turn)
                *position = next++;
            else if (*position == ABSENT)
                *position = RESTING;
            /* What a group counted between a sample and its leaving is not the whole interval. */
            if (counters->aside && (g > 0 || counters->n_groups == 1))
                *position = ABSENT;
        }
    counters->read_turn = counters->turn;
}

static void select_turn(struct perf *perf, int cpu)
{
    const struct cpu_counters *counters = &perf->cpus[cpu];
    uint32_t slots[EXACT_COUNTERS], slot = 0;
    size_t count = 0;
    for (size_t g = 0; g < counters->n_groups; g++)
        for (size_t i = 0; i < counters->groups[g].count; i++, slot++)
            if (g == 0 || g == counters->turn)
                slots[count++] = slot;
    exact_select(perf->exact, cpu, slots, count);
}

/* Hands the CPU's counters to the BPF program, or takes them back. */
static int share_counters(struct perf *perf, int cpu, bool share)
{
    const struct cpu_counters *counters = &perf->cpus[cpu];
    size_t slot = 0;
    int result = 0;
    if (!perf->exact)
        return 0;
    for (size_t g = 0; g < counters->n_groups; g++)
        for (size_t i = 0; i < counters->groups[g].count && (!share || result == 0); i++)
            result = exact_set_counter(perf->exact, cpu, slot++,
                                       share ? counters->groups[g].fds[i] : -1);
    if (share)
        select_turn(perf, cpu);
    else
        exact_select(perf->exact, cpu, NULL, 0);
    exact_update(perf->exact, cpu);
    return result;
}

static void close_cpu(struct perf *perf, int cpu)
{
    struct cpu_counters *counters = &perf->cpus[cpu];
    if (counters->groups)
        share_counters(perf, cpu, false);
    while (counters->n_groups)
        group_close(&counters->groups[--counters->n_groups], perf->host);
    free(TAKE(counters->groups));
    counters->turn = 0;
    set_positions(counters);
}

static void fill_group(struct perf *perf, struct perf_group *group, const struct turn *turn,
                       int cpu)
{
    for (size_t i = 0; i < perf->plan->n_natives; i++) {
        if (!turn->natives[i])
            continue;
        int result =
            group_add(group, perf->host, native_code(&perf->plan->natives[i], cpu), cpu, i);
        if (result == -EMFILE || result == -ENFILE)
            perf->schedule.errors[i] = result;
    }
}

static int open_cpu(struct perf *perf, int cpu)
{
    struct cpu_counters *counters = &perf->cpus[cpu];
    const struct schedule *schedule = &perf->schedule;
    bool together = schedule->n_turns == 1 && !perf->exact;
    counters->n_groups = together ? 1 : 1 + schedule->n_turns;
    counters->groups = xcalloc(counters->n_groups, sizeof(struct perf_group));
    for (size_t i = 0; i < schedule->n_turns; i++)
        fill_group(perf, &counters->groups[together ? 0 : i + 1], &schedule->turns[i], cpu);
    fill_group(perf, &counters->groups[0], &schedule->always, cpu);

    counters->turn = counters->n_groups > 1;
    set_positions(counters);
    if (counters->turn)
        group_enable(&counters->groups[0], perf->host, true);
    if (!counters->aside)
        group_enable(&counters->groups[counters->turn], perf->host, true);
    return share_counters(perf, cpu, true);
}

static void open_uncore(struct perf *perf, size_t index, const struct cpus *online)
{
    const struct native_event *native = &perf->plan->natives[index];
    size_t first = perf->n_uncore;
    int result = native->n_codes ? 0 : -ENOENT;
    for (const struct event_code *code = native->codes; code < native->codes + native->n_codes;
         code++)
        CPUS_FOREACH (cpu, code->cpus ? code->cpus : online) {
            if (result == 0)
                result =
                    group_add(APPEND(perf->uncore, perf->n_uncore), perf->host, code, cpu, index);
            if (!code->cpus)
                break;
        }
    /* Some of the memory controllers would give a figure that looks whole and is not. */
    while (result < 0 && perf->n_uncore > first)
        group_close(&perf->uncore[--perf->n_uncore], perf->host);
    for (size_t i = first; i < perf->n_uncore; i++)
        group_enable(&perf->uncore[i], perf->host, !perf->uncore_aside);
    perf->schedule.errors[index] = result;
}

int perf_start(struct perf *perf, const struct cpus *online)
{
    int result = 0;
    schedule_release(&perf->schedule);
    schedule_make(&perf->schedule, perf->host, perf->plan, online);
    perf->started = true;
    CPUS_FOREACH (cpu, online)
        if (result == 0 && cpu < perf->host->cpu_limit)
            result = open_cpu(perf, cpu);
    for (size_t i = 0; i < perf->plan->n_natives; i++)
        if (perf->plan->natives[i].kind == NATIVE_UNCORE)
            open_uncore(perf, i, online);
    return result;
}

void perf_stop(struct perf *perf)
{
    for (int cpu = 0; cpu < perf->host->cpu_limit; cpu++)
        close_cpu(perf, cpu);
    while (perf->n_uncore)
        group_close(&perf->uncore[--perf->n_uncore], perf->host);
    free(TAKE(perf->uncore));
    perf->started = false;
}

bool perf_started(const struct perf *perf)
{
    return perf->started;
}

void perf_reopen(struct perf *perf, int cpu)
{
    close_cpu(perf, cpu);
    if (perf->started)
        open_cpu(perf, cpu);
}

bool perf_uses_counters(const struct perf *perf)
{
    return perf->schedule.n_turns > 0;
}

static void enable_uncore(struct perf *perf, bool enable)
{
    for (size_t i = 0; i < perf->n_uncore; i++)
        group_enable(&perf->uncore[i], perf->host, enable);
}

void perf_vacate(struct perf *perf, const struct cpus *cpus, bool uncore)
{
    for (int cpu = 0; cpu < perf->host->cpu_limit; cpu++)
        if (cpus_has(cpus, cpu) && !perf->cpus[cpu].aside && hardware_group(perf, cpu))
            group_enable(hardware_group(perf, cpu), perf->host, false);
    if (uncore && !perf->uncore_aside)
        enable_uncore(perf, false);
}

void perf_set_aside(struct perf *perf, const struct cpus *cpus, bool uncore)
{
    for (int cpu = 0; cpu < perf->host->cpu_limit; cpu++) {
        struct cpu_counters *counters = &perf->cpus[cpu];
        bool aside = cpus_has(cpus, cpu) && perf_uses_counters(perf);
        if (aside == counters->aside)
            continue;
        counters->aside = aside;
        set_positions(counters);
        if (!aside && hardware_group(perf, cpu))
            group_enable(hardware_group(perf, cpu), perf->host, true);
    }
    if (!uncore && perf->uncore_aside)
        enable_uncore(perf, true);
    perf->uncore_aside = uncore;
}

size_t perf_read(struct perf *perf, int cpu, bool rotate, struct exact_reading *deltas)
{
    struct cpu_counters *counters = &perf->cpus[cpu];
    if (!counters->n_groups)
        return 0;
    if (counters->read_turn != counters->turn)
        set_positions(counters);
    struct perf_group *always = counters->groups, *current = &counters->groups[counters->turn];
    if (rotate && counters->n_groups > 2 && !counters->aside) {
        counters->turn = counters->turn % (counters->n_groups - 1) + 1;
        group_enable(current, perf->host, false);
        group_enable(&counters->groups[counters->turn], perf->host, true);
        if (perf->exact)
            select_turn(perf, cpu);
    }
    if (!perf->exact) {
        group_read(always, perf->host, deltas);
        if (current != always)
            group_read(current, perf->host, deltas + always->count);
    }
    return always->count + (current != always ? current->count : 0);
}

void perf_convert(const struct perf *perf, int cpu, const struct exact_reading *deltas,
                  struct count *columns)
{
    const int8_t *positions = perf->cpus[cpu].positions;
    for (size_t c = 0; c < perf->plan->n_cpu_columns; c++) {
        const struct event_column *column = &perf->plan->columns[c];
        struct count sum = perf->schedule.crowded[c] ? COUNT_MISSING : (struct count){0, 1};
        for (const struct event_term *term = column->terms; term < column->terms + column->n_terms;
             term++) {
            int8_t at = positions[term->native];
            struct count count = at >= 0 ? count_scale(deltas[at].value, deltas[at].enabled_ns,
                                                       deltas[at].running_ns)
                                 : at == RESTING ? COUNT_RESTING
                                                 : COUNT_MISSING;
            count_add(&sum, count, term->weight);
        }
        columns[c] = sum;
    }
}

void perf_read_node(struct perf *perf, struct count *columns)
{
    const struct event_plan *plan = perf->plan;
    if (!perf->n_uncore)
        return;
    struct count natives[EVENT_LIMIT];
    for (size_t i = 0; i < plan->n_natives; i++)
        natives[i] =
            perf->schedule.errors[i] || perf->uncore_aside ? COUNT_MISSING : (struct count){0, 1};
    for (struct perf_group *group = perf->uncore; group < perf->uncore + perf->n_uncore; group++) {
        struct exact_reading delta;
        group_read(group, perf->host, &delta);
        count_add(&natives[group->natives[0]],
                  count_scale(delta.value, delta.enabled_ns, delta.running_ns), 1);
    }
    for (size_t c = plan->n_cpu_columns; c < plan->n_columns; c++) {
        columns[c] = (struct count){0, 1};
        for (size_t i = 0; i < plan->columns[c].n_terms; i++)
            count_add(&columns[c], natives[plan->columns[c].terms[i].native],
                      plan->columns[c].terms[i].weight);
    }
}

bool perf_rotates(const struct perf *perf)
{
    return perf->schedule.n_turns > 1;
}

bool perf_needs_no_calls(const struct perf *perf)
{
    return perf->exact && perf->started && !perf_rotates(perf) && !perf->n_uncore;
}

struct refusal perf_refusal(const struct perf *perf, size_t index)
{
    const struct event_column *column = &perf->plan->columns[index];
    for (size_t i = 0; i < column->n_terms; i++) {
        size_t native = column->terms[i].native;
        if (!perf->plan->natives[native].n_codes)
            return (struct refusal){perf->plan->natives[native].reason,
                                    "Choose another event: coretally events list."};
        if (perf->schedule.errors[native])
            return group_refusal(perf->schedule.errors[native]);
    }
    return perf->schedule.crowded[index] ? group_refusal(-E2BIG) : (struct refusal){0};
}
