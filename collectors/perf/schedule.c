#include "collectors/perf/schedule.h"

#include "lib/util/alloc.h"

#define KIND_LIMIT 4
/* The rest of a group is left to hardware events. */
#define SOFTWARE_LIMIT 20

struct probe {
    struct host *host;
    const struct event_plan *plan;
    int cpus[KIND_LIMIT]; /* one for each kind of core */
    size_t n_cpus;
    bool opens[KIND_LIMIT][EVENT_LIMIT];
    bool pmu_free[KIND_LIMIT]; /* whether a lone event got to run */
    size_t room;
};

static bool same_kind(const struct event_plan *plan, int a, int b)
{
    for (size_t i = 0; i < plan->n_natives; i++)
        if (plan->natives[i].kind != NATIVE_UNCORE &&
            native_code(&plan->natives[i], a) != native_code(&plan->natives[i], b))
            return false;
    return true;
}

static void choose_cpus(struct probe *probe, const struct cpus *online)
{
    CPUS_FOREACH (cpu, online) {
        size_t kind = 0;
        while (kind < probe->n_cpus && !same_kind(probe->plan, cpu, probe->cpus[kind]))
            kind++;
        if (kind == probe->n_cpus && kind < KIND_LIMIT)
            probe->cpus[probe->n_cpus++] = cpu;
    }
}

/* The kernel accepts a group without regard to counters that are taken for good, such as the NMI
 * watchdog's, and then never runs it. */
static bool gets_to_run(struct host *host, struct perf_group *group)
{
    struct exact_reading deltas[GROUP_LIMIT];
    group_enable(group, host, true);
    for (int tries = 0; tries < 4; tries++) {
        group_read(group, host, deltas);
        if (deltas[0].running_ns)
            return true;
        usleep(tries * 2500);
    }
    return false;
}

static void probe_native(struct probe *probe, struct schedule *schedule, size_t index)
{
    const struct native_event *native = &probe->plan->natives[index];
    schedule->errors[index] = -ENODEV;
    for (size_t kind = 0; kind < probe->n_cpus; kind++) {
        struct perf_group group = {0};
        int cpu = probe->cpus[kind];
        int result = group_add(&group, probe->host, native_code(native, cpu), cpu, index);
        probe->opens[kind][index] = result == 0;
        if (schedule->errors[index])
            schedule->errors[index] = result;
        if (result == 0 && native->kind == NATIVE_HARDWARE && !probe->pmu_free[kind])
            probe->pmu_free[kind] = gets_to_run(probe->host, &group);
        group_close(&group, probe->host);
    }
}

static bool fits(const struct probe *probe, const struct turn *turn)
{
    bool fit = true;
    for (size_t kind = 0; fit && kind < probe->n_cpus; kind++) {
        struct perf_group group = {0};
        int cpu = probe->cpus[kind];
        for (size_t i = 0; fit && i < probe->plan->n_natives; i++)
            if (turn->natives[i] && probe->opens[kind][i])
                fit = group.count < probe->room &&
                      group_add(&group, probe->host, native_code(&probe->plan->natives[i], cpu),
                                cpu, i) == 0;
        if (fit && group.count > 1 && probe->pmu_free[kind])
            fit = gets_to_run(probe->host, &group);
        group_close(&group, probe->host);
    }
    return fit;
}

static struct turn unite(struct turn a, const struct turn *b)
{
    for (size_t i = 0; i < EVENT_LIMIT; i++)
        a.natives[i] |= b->natives[i];
    return a;
}

static bool holds(const struct turn *turn, const struct turn *part)
{
    struct turn both = unite(*turn, part);
    return memcmp(&both, turn, sizeof(both)) == 0;
}

/* Puts the natives into one turn, the first that has room. */
static bool place(const struct probe *probe, struct schedule *schedule, const struct turn *wanted)
{
    if (holds(&(struct turn){0}, wanted))
        return true;
    for (size_t i = 0; i < schedule->n_turns; i++)
        if (holds(&schedule->turns[i], wanted))
            return true;
    if (!fits(probe, wanted))
        return false;
    for (size_t i = 0; i < schedule->n_turns; i++) {
        struct turn both = unite(schedule->turns[i], wanted);
        if (fits(probe, &both)) {
            schedule->turns[i] = both;
            return true;
        }
    }
    *APPEND(schedule->turns, schedule->n_turns) = *wanted;
    return true;
}

/* The hardware natives of a column; none if it cannot be counted anyway. */
static struct turn needs_of(const struct schedule *schedule, const struct event_plan *plan,
                            const struct event_column *column, int *bundle)
{
    struct turn needs = {0};
    for (size_t i = 0; i < column->n_terms; i++) {
        size_t native = column->terms[i].native;
        if (schedule->errors[native])
            return (struct turn){0};
        needs.natives[native] = plan->natives[native].kind == NATIVE_HARDWARE;
        if (needs.natives[native])
            *bundle = plan->natives[native].bundle;
    }
    return needs;
}

static void place_columns(const struct probe *probe, struct schedule *schedule)
{
    const struct event_plan *plan = probe->plan;
    struct turn all = {0};
    AUTO_FREE struct turn *needs = xcalloc(plan->n_cpu_columns, sizeof(*needs));
    int bundles[EVENT_LIMIT] = {0};
    for (size_t i = 0; i < plan->n_cpu_columns; i++) {
        needs[i] = needs_of(schedule, plan, &plan->columns[i], &bundles[i]);
        all = unite(all, &needs[i]);
    }
    if (place(probe, schedule, &all))
        return;
    for (size_t i = 0; i < plan->n_cpu_columns; i++) {
        struct turn bundle = {0};
        for (size_t other = i; other < plan->n_cpu_columns; other++)
            if (bundles[other] == bundles[i])
                bundle = unite(bundle, &needs[other]);
        bool first = true;
        for (size_t other = 0; other < i; other++)
            first &= bundles[other] != bundles[i];
        if (!first || !place(probe, schedule, &bundle))
            schedule->crowded[i] = !place(probe, schedule, &needs[i]);
    }
}

void schedule_make(struct schedule *schedule, struct host *host, const struct event_plan *plan,
                   const struct cpus *online)
{
    struct probe probe = {.host = host, .plan = plan, .room = GROUP_LIMIT};
    *schedule = (struct schedule){0};
    choose_cpus(&probe, online);
    for (size_t i = 0; i < plan->n_natives; i++) {
        if (plan->natives[i].kind == NATIVE_UNCORE)
            continue;
        probe_native(&probe, schedule, i);
        if (plan->natives[i].kind != NATIVE_SOFTWARE || schedule->errors[i])
            continue;
        if (probe.room == GROUP_LIMIT - SOFTWARE_LIMIT) {
            schedule->errors[i] = -E2BIG;
            continue;
        }
        schedule->always.natives[i] = true;
        probe.room--;
    }
    place_columns(&probe, schedule);
}

void schedule_release(struct schedule *schedule)
{
    free(TAKE(schedule->turns));
    schedule->n_turns = 0;
}

size_t schedule_bound(const struct event_plan *plan)
{
    size_t terms = 0;
    for (size_t i = 0; i < plan->n_cpu_columns; i++)
        terms += plan->columns[i].n_terms;
    return MAX(terms, plan->n_natives);
}
