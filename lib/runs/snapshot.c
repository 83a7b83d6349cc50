#include "lib/runs/snapshot.h"

#include <endian.h>
#include <pthread.h>

#include "lib/analysis/findings.h"
#include "lib/runs/figures.h"
#include "lib/util/alloc.h"

#define FORMAT 2

enum { GROUP_NESTED = 1, GROUP_CLAIMED = 2, GROUP_FAMILY = 4 /* times its number */ };

static void group_release(struct snapshot_group *group)
{
    for (size_t i = 0; i < group->n_counters; i++)
        free(group->counters[i].name);
    free(group->counters);
}

void snapshot_release(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->n_groups; i++)
        group_release(&snapshot->groups[i]);
    for (size_t i = 0; i < snapshot->n_spreads; i++)
        free(snapshot->spreads[i].name);
    free(snapshot->groups);
    free(snapshot->spreads);
    *snapshot = (struct snapshot){0};
}

static bool groups_alike(const struct snapshot_group *a, const struct snapshot_group *b)
{
    if (a->nested != b->nested || a->claimed != b->claimed || a->family != b->family ||
        a->n_counters != b->n_counters)
        return false;
    for (int i = 0; i < TOTAL_COUNT; i++)
        if (!isnan(a->totals[i]) != !isnan(b->totals[i]))
            return false;
    for (size_t i = 0; i < a->n_counters; i++)
        if (!isnan(a->counters[i].value) != !isnan(b->counters[i].value) ||
            !streq(a->counters[i].name, b->counters[i].name))
            return false;
    return true;
}

static void add_group(struct snapshot *snapshot, const struct snapshot_group *group)
{
    for (size_t i = 0; i < snapshot->n_groups; i++) {
        struct snapshot_group *sum = &snapshot->groups[i];
        if (!groups_alike(sum, group))
            continue;
        for (int k = 0; k < TOTAL_COUNT; k++)
            sum->totals[k] += group->totals[k];
        for (size_t k = 0; k < sum->n_counters; k++) {
            sum->counters[k].value += group->counters[k].value;
            sum->counters[k].coverage =
                add_measured(sum->counters[k].coverage, group->counters[k].coverage);
        }
        return;
    }
    struct snapshot_group *copy = APPEND(snapshot->groups, snapshot->n_groups);
    *copy = *group;
    copy->counters = xmemdup(group->counters, group->n_counters, sizeof(*group->counters));
    for (size_t i = 0; i < copy->n_counters; i++)
        copy->counters[i].name = xstrdup(copy->counters[i].name);
}

/* Spreads mostly come in the same order, so the search starts at *next, after the last one found.
 */
static void add_spread(struct snapshot *snapshot, const struct spread *spread, size_t *next)
{
    for (size_t i = 0; i < snapshot->n_spreads; i++) {
        size_t at = (*next + i) % snapshot->n_spreads;
        struct spread *sum = &snapshot->spreads[at];
        if (!streq(sum->name, spread->name))
            continue;
        moments_add(&sum->moments, spread->moments);
        sum->least = fmin(sum->least, spread->least);
        sum->most = fmax(sum->most, spread->most);
        *next = at + 1;
        return;
    }
    struct spread *copy = APPEND(snapshot->spreads, snapshot->n_spreads);
    *copy = *spread;
    copy->name = xstrdup(spread->name);
}

static void add_starts(struct snapshot *snapshot, int64_t first_us, int64_t last_us)
{
    if (first_us && (!snapshot->first_us || first_us < snapshot->first_us))
        snapshot->first_us = first_us;
    snapshot->last_us = MAX(snapshot->last_us, last_us);
}

struct spreading {
    struct snapshot *snapshot;
    struct buf name;
    size_t next;
};

static void spread_value(struct spreading *work, const char *prefix, const char *name, double value)
{
    if (!isfinite(value))
        return;
    buf_clear(&work->name);
    buf_puts(&work->name, prefix);
    buf_puts(&work->name, name);
    add_spread(work->snapshot, &(struct spread){work->name.data, {1, value}, value, value},
               &work->next);
}

/* Stored spreads outlive any configuration, so they are of the built-in metrics. */
static struct metrics *builtin;

static void load_builtin(void)
{
    builtin = metrics_builtin();
}

static void spread_run(struct snapshot *snapshot, const struct run *run)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_builtin);

    struct spreading work = {snapshot};
    struct metric_inputs inputs = run_inputs(run);
    spread_value(&work, "", "runtime_s", run->runtime_s);
    spread_value(&work, "", "cpu_s", run->cpu_s);
    for (size_t i = 0; i < metrics_count(builtin); i++)
        if (metrics_kind(builtin, i) == METRIC_FIGURE)
            spread_value(&work, "metrics.", metrics_name(builtin, i),
                         metrics_eval(builtin, i, &inputs));
    double cycles = inputs_role_value(&inputs, ROLE_CPU_CYCLES);
    for (size_t i = 0; i < run->n_counters; i++)
        spread_value(&work, "per_cycle.", run->counters[i].name,
                     ratio(run->counters[i].value, cycles));
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        spread_value(&work, "energy_j.", domain_names[domain], run->energy_j[domain]);
        spread_value(&work, "power_w.", domain_names[domain], run_power(run, domain));
    }
    buf_release(&work.name);
}

void snapshot_add_run(struct snapshot *snapshot, const struct run *run)
{
    add_starts(snapshot, run->start_us, run->start_us);
    if (run->state == RUN_LOST) {
        snapshot->lost++;
        return;
    }

    struct metric_inputs inputs = run_inputs(run);
    struct waste waste = run_waste(run);
    AUTO_FREE struct run_counter *counters =
        xmemdup(run->counters, run->n_counters, sizeof(*counters));
    for (size_t i = 0; i < run->n_counters; i++)
        counters[i].coverage *= run->runtime_s;
    struct snapshot_group group = {
        .nested = run->within,
        .claimed = run_is_claimed(run),
        .family = run->cpu_family,
        .totals = {1, run->runtime_s, run->cpu_s, inputs.runtime_s,
                   inputs.cpu_count * inputs.runtime_s, waste.core_s, waste.energy_j},
        .counters = counters,
        .n_counters = run->n_counters,
    };
    memcpy(&group.totals[TOTAL_ENERGY_J], run->energy_j, sizeof(run->energy_j));
    run_metered_times(run, &group.totals[TOTAL_METERED_S]);
    group.totals[TOTAL_WIDEST_J] = run_energy_total(run);
    group.totals[TOTAL_WIDEST_METERED_S] = run_metered_total(run);
    group.totals[TOTAL_RUNS_LACKING_NODES] = run_lacks_nodes(run);
    group.totals[TOTAL_RUNS_OVER_LIMITS] = run->limits != NULL;
    add_group(snapshot, &group);

    if (run->state == RUN_RUNNING)
        snapshot->running++;
    else if (!snapshot->without_spreads)
        spread_run(snapshot, run);
}

/* The stored form is a row of little-endian doubles and of names, each ended by a NUL. */
static void put_number(struct buf *out, double number)
{
    uint64_t bits;
    number = isnan(number) ? NAN : number;
    memcpy(&bits, &number, sizeof(bits));
    bits = htole64(bits);
    buf_add(out, &bits, sizeof(bits));
}

static void put_name(struct buf *out, const char *name)
{
    buf_add(out, name, strlen(name) + 1);
}

void snapshot_encode(const struct snapshot *snapshot, struct buf *out)
{
    put_number(out, FORMAT);
    put_number(out, snapshot->running);
    put_number(out, snapshot->lost);
    put_number(out, (double)snapshot->first_us);
    put_number(out, (double)snapshot->last_us);
    put_number(out, (double)snapshot->n_groups);
    for (size_t i = 0; i < snapshot->n_groups; i++) {
        const struct snapshot_group *group = &snapshot->groups[i];
        put_number(out, group->nested * GROUP_NESTED + group->claimed * GROUP_CLAIMED +
                            group->family * GROUP_FAMILY);
        for (int k = 0; k < TOTAL_COUNT; k++)
            put_number(out, group->totals[k]);
        put_number(out, (double)group->n_counters);
        for (size_t k = 0; k < group->n_counters; k++) {
            put_name(out, group->counters[k].name);
            put_number(out, group->counters[k].value);
            put_number(out, group->counters[k].coverage);
        }
    }
    put_number(out, (double)snapshot->n_spreads);
    for (size_t i = 0; i < snapshot->n_spreads; i++) {
        const struct spread *spread = &snapshot->spreads[i];
        put_name(out, spread->name);
        put_number(out, spread->moments.count);
        put_number(out, spread->moments.mean);
        put_number(out, spread->least);
        put_number(out, spread->most);
        put_number(out, spread->moments.squares);
    }
}

void snapshot_encode_run(const struct run *run, struct buf *out)
{
    AUTO_SNAPSHOT struct snapshot alone = {0};
    snapshot_add_run(&alone, run);
    snapshot_encode(&alone, out);
}

struct reader {
    const char *at;
    size_t left;
    bool failed;
};

static double take_number(struct reader *in)
{
    uint64_t bits;
    double number = 0;
    in->failed |= in->left < sizeof(bits);
    if (!in->failed) {
        memcpy(&bits, in->at, sizeof(bits));
        bits = le64toh(bits);
        memcpy(&number, &bits, sizeof(bits));
        in->at += sizeof(bits);
        in->left -= sizeof(bits);
    }
    return number;
}

static int64_t take_integer(struct reader *in, int64_t most)
{
    double number = take_number(in);
    in->failed |= !(number >= 0 && number <= (double)most);
    return in->failed ? 0 : (int64_t)number;
}

static char *take_name(struct reader *in)
{
    char *name = (char *)in->at;
    size_t length = in->failed ? 0 : strnlen(name, in->left);
    in->failed |= length == in->left;
    if (!in->failed) {
        in->at += length + 1;
        in->left -= length + 1;
    }
    return name;
}

static void take_group(struct reader *in, bool first_format, struct snapshot *snapshot)
{
    int64_t flags = take_integer(in, GROUP_NESTED | GROUP_CLAIMED | FAMILY_MIXED * GROUP_FAMILY);
    struct snapshot_group group = {flags & GROUP_NESTED, flags & GROUP_CLAIMED,
                                   flags / GROUP_FAMILY};
    for (int i = 0; i < (first_format ? TOTAL_WIDEST_J : TOTAL_COUNT); i++)
        group.totals[i] = take_number(in);
    if (first_format) {
        /* The runs of a group have the same meters. */
        const double *energy_j = &group.totals[TOTAL_ENERGY_J];
        group.totals[TOTAL_WIDEST_J] = energy_widest(energy_j);
        group.totals[TOTAL_WIDEST_METERED_S] =
            energy_widest_time(energy_j, &group.totals[TOTAL_METERED_S]);
    }
    group.n_counters = (size_t)take_integer(in, (int64_t)(in->left / sizeof(double)));
    group.counters = xcalloc(group.n_counters, sizeof(*group.counters));
    for (size_t i = 0; i < group.n_counters; i++) {
        group.counters[i].name = take_name(in);
        group.counters[i].value = take_number(in);
        group.counters[i].coverage = take_number(in);
    }
    if (!in->failed)
        add_group(snapshot, &group);
    free(group.counters);
}

bool snapshot_add_encoded(struct snapshot *snapshot, const void *data, size_t size)
{
    struct reader in = {data, size};
    double format = take_number(&in);
    if (format != 1 && format != FORMAT)
        return false;
    snapshot->running += take_number(&in);
    snapshot->lost += take_number(&in);
    int64_t first_us = take_integer(&in, INT64_C(1) << 62);
    add_starts(snapshot, first_us, take_integer(&in, INT64_C(1) << 62));
    for (int64_t left = take_integer(&in, INT32_MAX); left && !in.failed; left--)
        take_group(&in, format == 1, snapshot);

    size_t next = 0;
    for (int64_t left = take_integer(&in, INT32_MAX); left && !in.failed; left--) {
        struct spread spread = {take_name(&in)};
        spread.moments.count = take_number(&in);
        spread.moments.mean = take_number(&in);
        spread.least = take_number(&in);
        spread.most = take_number(&in);
        spread.moments.squares = take_number(&in);
        if (!in.failed && !snapshot->without_spreads)
            add_spread(snapshot, &spread, &next);
    }
    return !in.failed && !in.left;
}

/* The brief form is empty for a lost run. Else it is a byte for `nested`, and these. */
static const enum total brief_totals[] = {TOTAL_RUNTIME_S, TOTAL_CPU_S, TOTAL_GIVEN_CORE_S,
                                          TOTAL_WIDEST_J};

void snapshot_encode_brief(const struct run *run, struct buf *out)
{
    AUTO_SNAPSHOT struct snapshot alone = {.without_spreads = true};
    snapshot_add_run(&alone, run);
    buf_reserve(out, 0);
    if (!alone.n_groups)
        return;
    buf_putc(out, (char)alone.groups->nested);
    for (size_t i = 0; i < ARRAY_LEN(brief_totals); i++)
        put_number(out, alone.groups->totals[brief_totals[i]]);
}

bool snapshot_add_brief(struct snapshot *snapshot, int64_t start_us, const void *data, size_t size)
{
    add_starts(snapshot, start_us, start_us);
    if (!size) {
        snapshot->lost++;
        return true;
    }
    struct reader in = {(const char *)data + 1, size - 1};
    struct snapshot_group group = {.nested = *(const char *)data};
    for (int i = 0; i < TOTAL_COUNT; i++)
        group.totals[i] = i == TOTAL_RUNS ? 1 : NAN;
    for (size_t i = 0; i < ARRAY_LEN(brief_totals); i++)
        group.totals[brief_totals[i]] = take_number(&in);
    add_group(snapshot, &group);
    return !in.failed && !in.left;
}
