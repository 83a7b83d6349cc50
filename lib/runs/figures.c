#include "lib/runs/figures.h"

#include "lib/util/alloc.h"
#include "lib/util/buf.h"

json_t *json_exact(double value)
{
    return fabs(value) < 0x1p62 && value == trunc(value) ? json_integer((json_int_t)value)
                                                         : json_figure(value);
}

json_t *json_known(int64_t value)
{
    return value == -1 ? json_null() : json_integer(value);
}

struct metric_inputs run_inputs(const struct run *run)
{
    struct metric_inputs inputs = {
        .counters = run->counters,
        .n_counters = run->n_counters,
        .runtime_s = covered_time(run->measured_s, run->runtime_s),
        .cpu_s = run->cpu_s,
        .cpu_count = run->cpu_count > 0 ? (double)run->cpu_count : NAN,
        .family = run->cpu_family,
    };
    memcpy(inputs.energy_j, run->energy_j, sizeof(inputs.energy_j));
    return inputs;
}

double run_power(const struct run *run, enum domain domain)
{
    return ratio(run->energy_j[domain], covered_time(run->metered_s[domain], run->runtime_s));
}

double inputs_role_value(const struct metric_inputs *inputs, enum counter_role role)
{
    for (size_t i = 0; role != ROLE_NONE && i < inputs->n_counters; i++)
        if (!isnan(inputs->counters[i].value) && counter_role(inputs->counters[i].name) == role)
            return inputs->counters[i].value;
    return NAN;
}

static const struct run_counter *find_counter(const struct metric_inputs *inputs, const char *name)
{
    for (size_t i = 0; i < inputs->n_counters; i++)
        if (streq(inputs->counters[i].name, name))
            return &inputs->counters[i];
    return NULL;
}

/* Sums by name, in the order of first appearance. The names are borrowed. */
struct sum {
    const char *name;
    double value, cycles;
    bool derived; /* it may be a ratio, so it is not rounded */
};

struct sums {
    struct sum *items;
    size_t count;
};

static struct sum *sums_add(struct sums *sums, const char *name, double value, double cycles)
{
    size_t i = 0;
    while (i < sums->count && !streq(sums->items[i].name, name))
        i++;
    if (i == sums->count)
        *APPEND(sums->items, sums->count) = (struct sum){name, NAN, 0};
    if (!isnan(value) && !isnan(cycles)) {
        sums->items[i].value = add_measured(sums->items[i].value, value);
        sums->items[i].cycles += cycles;
    }
    return &sums->items[i];
}

static json_t *sum_counters(const struct metrics *metrics, const struct metric_inputs *groups,
                            size_t count, bool per_cycle)
{
    struct sums sums = {0};
    for (const struct metric_inputs *group = groups; group != groups + count; group++) {
        double cycles = per_cycle ? inputs_role_value(group, ROLE_CPU_CYCLES) : 0;
        for (size_t i = 0; i < group->n_counters; i++)
            sums_add(&sums, group->counters[i].name, group->counters[i].value, cycles);
        for (size_t i = 0; metrics && i < metrics_count(metrics); i++)
            if (metrics_kind(metrics, i) == METRIC_COUNTER && metrics_apply(metrics, i, group) &&
                !find_counter(group, metrics_name(metrics, i)))
                sums_add(&sums, metrics_name(metrics, i), metrics_eval(metrics, i, group), cycles)
                    ->derived = true;
    }

    json_t *object = json_object();
    for (size_t i = 0; i < sums.count; i++) {
        const struct sum *sum = &sums.items[i];
        json_object_set_new(object, sum->name,
                            per_cycle      ? json_figure(ratio(sum->value, sum->cycles))
                            : sum->derived ? json_figure(sum->value)
                                           : json_count(sum->value));
    }
    free(sums.items);
    return object;
}

json_t *figures_per_cycle(const struct metrics *metrics, const struct metric_inputs *groups,
                          size_t count)
{
    return sum_counters(metrics, groups, count, true);
}

/* What either lacks is missing from the sum. `counters` are those of `sum`, which it may change. */
static void add_common(struct metric_inputs *sum, struct run_counter *counters,
                       const struct metric_inputs *group)
{
    for (size_t i = 0; i < sum->n_counters; i++) {
        const struct run_counter *same = find_counter(group, counters[i].name);
        counters[i].value +=
            same ? same->value : inputs_role_value(group, counter_role(counters[i].name));
    }
    sum->cpu_count = ratio(sum->cpu_count * sum->runtime_s + group->cpu_count * group->runtime_s,
                           sum->runtime_s + group->runtime_s);
    sum->runtime_s += group->runtime_s;
    sum->cpu_s += group->cpu_s;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        sum->energy_j[domain] += group->energy_j[domain];
}

static double metric_over(const struct metrics *metrics, size_t index,
                          const struct metric_inputs *groups, size_t count)
{
    if (count == 1)
        return metrics_eval(metrics, index, groups);

    AUTO_FREE struct run_counter *counters = NULL;
    struct metric_inputs sum = {0};
    double longest_s = 0, of_longest = NAN;
    for (size_t i = 0; i < count; i++) {
        double value = metrics_eval(metrics, index, &groups[i]);
        if (isnan(value))
            continue;
        if (!counters || groups[i].runtime_s > longest_s) {
            longest_s = groups[i].runtime_s;
            of_longest = value;
        }
        if (counters) {
            add_common(&sum, counters, &groups[i]);
        } else {
            sum = groups[i];
            sum.counters = counters = xmemdup(sum.counters, sum.n_counters, sizeof(*counters));
        }
    }
    /* Groups that reach a metric through different events have no sum in common. */
    double value = counters ? metrics_eval(metrics, index, &sum) : NAN;
    return isnan(value) ? of_longest : value;
}

static double eval_at_scale(const struct metrics *metrics, size_t index,
                            const struct metric_inputs *like, double scale)
{
    AUTO_FREE struct run_counter *counters =
        xmemdup(like->counters, like->n_counters, sizeof(*counters));
    for (size_t i = 0; i < like->n_counters; i++)
        counters[i].value = scale * sqrt((double)i + 2);
    struct metric_inputs inputs = {counters, like->n_counters, scale, scale, 1};
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        inputs.energy_j[domain] = scale;
    return metrics_eval(metrics, index, &inputs);
}

bool figures_is_ratio(const struct metrics *metrics, size_t index, const struct metric_inputs *like)
{
    /* Doubling is exact in floating point. */
    double once = eval_at_scale(metrics, index, like, 1);
    return !isnan(once) && eval_at_scale(metrics, index, like, 2) != 2 * once;
}

json_t *figures_counters(const struct metrics *metrics, const struct metric_inputs *groups,
                         size_t count)
{
    json_t *object = sum_counters(metrics, groups, count, false);
    /* A computed event may be a ratio, which is neither a whole number nor a sum over groups. */
    for (size_t i = 0; metrics && i < metrics_count(metrics); i++) {
        if (metrics_kind(metrics, i) != METRIC_COUNTER)
            continue;
        double value = metric_over(metrics, i, groups, count);
        if (isnan(value))
            continue;
        bool whole = value == rint(value) && !figures_is_ratio(metrics, i, groups);
        json_object_set_new(object, metrics_name(metrics, i),
                            whole ? json_count(value) : json_figure(value));
    }
    return object;
}

json_t *figures_metrics(const struct metrics *metrics, const struct metric_inputs *groups,
                        size_t count)
{
    static const struct metric_inputs nothing = {NULL, 0, NAN, NAN, NAN, {NAN, NAN, NAN, NAN}};
    if (!count) {
        groups = &nothing;
        count = 1;
    }
    json_t *object = json_object();
    for (size_t index = 0; index < metrics_count(metrics); index++) {
        if (metrics_kind(metrics, index) != METRIC_FIGURE)
            continue;
        size_t i = 0;
        while (i < count && !metrics_apply(metrics, index, &groups[i]))
            i++;
        if (i < count)
            json_object_set_new(object, metrics_name(metrics, index),
                                json_figure(metric_over(metrics, index, groups, count)));
    }
    return object;
}

json_t *figures_domains(const double values[DOMAIN_COUNT])
{
    json_t *object = json_object();
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        json_put(object, domain_names[domain], json_figure(values[domain]));
    return object;
}

json_t *json_share(double part, double whole)
{
    return json_figure(part >= whole ? 1 : ratio(part, whole));
}

json_t *figures_covered(double runtime_s, double measured_s, double metered_total_s,
                        const double metered_s[DOMAIN_COUNT])
{
    static const char *const names[DOMAIN_COUNT] = {"package_j", "dram_j", "node_j", "gpu_j"};
    json_t *object = json_object();
    json_put(object, "cpu_s", json_share(measured_s, runtime_s));
    json_put(object, "energy_total_j", json_share(metered_total_s, runtime_s));
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        json_put(object, names[domain], json_share(metered_s[domain], runtime_s));
    return object;
}

static void name_missing(struct buf *text, const char *name)
{
    buf_puts(text, text->length ? ", " : "not measured: ");
    buf_puts(text, name);
}

json_t *figures_reason(const json_t *object, double cpu_s)
{
    AUTO_BUF struct buf text = {0};
    const char *name;
    json_t *value;
    if (isnan(cpu_s))
        name_missing(&text, "CPU time");
    json_object_foreach (json_object_get(object, "counters"), name, value)
        if (json_is_null(value))
            name_missing(&text, name);
    json_object_foreach (json_object_get(object, "energy_j"), name, value)
        if (json_is_null(value)) {
            name_missing(&text, name);
            buf_puts(&text, " energy");
        }
    return json_text(text.data);
}

void figures_add_run(json_t *object, const struct run *run, const struct metrics *metrics)
{
    struct metric_inputs inputs = run_inputs(run);
    double power_w[DOMAIN_COUNT];
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        power_w[domain] = run_power(run, domain);
    json_put(object, "counters", figures_counters(metrics, &inputs, 1));
    json_put(object, "metrics", figures_metrics(metrics, &inputs, 1));
    json_put(object, "energy_j", figures_domains(run->energy_j));
    json_put(object, "power_w", figures_domains(power_w));
    json_put(object, "reason",
             run->reason ? json_text(run->reason) : figures_reason(object, run->cpu_s));
}
