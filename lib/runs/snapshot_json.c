#include "lib/runs/figures.h"
#include "lib/runs/snapshot.h"
#include "lib/util/alloc.h"

static double sum_total(const struct snapshot *snapshot, int total, bool nested)
{
    double sum = total == TOTAL_RUNS ? 0 : NAN;
    for (size_t i = 0; i < snapshot->n_groups; i++)
        if (snapshot->groups[i].nested == nested)
            sum = add_measured(sum, snapshot->groups[i].totals[total]);
    return sum;
}

double snapshot_total(const struct snapshot *snapshot, enum total total)
{
    return sum_total(snapshot, total, false);
}

static struct metric_inputs group_inputs(const struct snapshot_group *group)
{
    struct metric_inputs inputs = {
        .counters = group->counters,
        .n_counters = group->n_counters,
        .runtime_s = group->totals[TOTAL_MEASURED_S],
        .cpu_s = group->totals[TOTAL_CPU_S],
        .cpu_count = ratio(group->totals[TOTAL_GIVEN_CORE_S], group->totals[TOTAL_MEASURED_S]),
        .family = group->family,
    };
    memcpy(inputs.energy_j, &group->totals[TOTAL_ENERGY_J], sizeof(inputs.energy_j));
    return inputs;
}

/* The time that those groups cover in which `total` was measured; `time` says which time. */
static double time_with(const struct snapshot *snapshot, int total, int time, bool nested)
{
    double sum = NAN;
    for (size_t i = 0; i < snapshot->n_groups; i++)
        if (snapshot->groups[i].nested == nested && !isnan(snapshot->groups[i].totals[total]))
            sum = add_measured(sum, snapshot->groups[i].totals[time]);
    return sum;
}

static void add_short_runs(json_t *object, const struct snapshot *snapshot, bool nested)
{
    json_put(object, "runs_lacking_nodes",
             json_count(fmax(sum_total(snapshot, TOTAL_RUNS_LACKING_NODES, nested), 0)));
    json_put(object, "runs_over_limits",
             json_count(fmax(sum_total(snapshot, TOTAL_RUNS_OVER_LIMITS, nested), 0)));
}

/* Adds the sums over the groups that are nested, or over those that are not. */
static void add_sums(json_t *object, const struct snapshot *snapshot, bool nested,
                     const struct metrics *metrics)
{
    AUTO_FREE struct metric_inputs *groups = xcalloc(snapshot->n_groups, sizeof(*groups));
    size_t count = 0;
    for (size_t i = 0; i < snapshot->n_groups; i++)
        if (snapshot->groups[i].nested == nested)
            groups[count++] = group_inputs(&snapshot->groups[i]);
    double energy_j[DOMAIN_COUNT], metered_s[DOMAIN_COUNT];
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        energy_j[domain] = sum_total(snapshot, TOTAL_ENERGY_J + domain, nested);
        metered_s[domain] = sum_total(snapshot, TOTAL_METERED_S + domain, nested);
    }

    json_put(object, "runs", json_count(sum_total(snapshot, TOTAL_RUNS, nested)));
    json_put(object, "runtime_s", json_figure(sum_total(snapshot, TOTAL_RUNTIME_S, nested)));
    json_put(object, "cpu_s", json_figure(sum_total(snapshot, TOTAL_CPU_S, nested)));
    json_put(object, "core_hours",
             json_figure(sum_total(snapshot, TOTAL_GIVEN_CORE_S, nested) / 3600));
    json_put(object, "counters", figures_counters(metrics, groups, count));
    json_put(object, "energy_j", figures_domains(energy_j));
    json_put(object, "energy_total_j", json_figure(sum_total(snapshot, TOTAL_WIDEST_J, nested)));
    json_put(object, "covered",
             figures_covered(sum_total(snapshot, TOTAL_RUNTIME_S, nested),
                             time_with(snapshot, TOTAL_CPU_S, TOTAL_MEASURED_S, nested),
                             sum_total(snapshot, TOTAL_WIDEST_METERED_S, nested), metered_s));
    json_put(json_object_get(object, "covered"), "core_hours",
             json_share(time_with(snapshot, TOTAL_GIVEN_CORE_S, TOTAL_MEASURED_S, nested),
                        sum_total(snapshot, TOTAL_RUNTIME_S, nested)));
    add_short_runs(object, snapshot, nested);
}

json_t *snapshot_sums_to_json(const struct snapshot *snapshot, const struct metrics *metrics)
{
    json_t *sums = json_object();
    add_sums(sums, snapshot, snapshot_total(snapshot, TOTAL_RUNS) == 0, metrics);
    return sums;
}

static json_t *coverage_to_json(const struct snapshot *snapshot)
{
    json_t *coverage = json_object();
    double runtime_s = snapshot_total(snapshot, TOTAL_RUNTIME_S);
    for (size_t i = 0; i < snapshot->n_groups; i++) {
        const struct snapshot_group *group = &snapshot->groups[i];
        for (size_t k = 0; !group->nested && k < group->n_counters; k++) {
            const struct run_counter *counter = &group->counters[k];
            double share = add_measured(json_get_figure(coverage, counter->name),
                                        ratio(counter->coverage, runtime_s));
            json_object_set_new(coverage, counter->name, json_figure(share));
        }
    }
    return coverage;
}

double snapshot_ratio(const struct snapshot *snapshot, int dividend, int divisor)
{
    double above = 0, below = 0;
    for (size_t i = 0; i < snapshot->n_groups; i++) {
        const struct snapshot_group *group = &snapshot->groups[i];
        if (!isnan(group->totals[dividend] + group->totals[divisor])) {
            above += group->totals[dividend];
            below += group->totals[divisor];
        }
    }
    return ratio(above, below);
}

static void add_ratios(json_t *object, const struct snapshot *snapshot,
                       const struct metrics *metrics)
{
    AUTO_FREE struct metric_inputs *groups = xcalloc(snapshot->n_groups, sizeof(*groups));
    for (size_t i = 0; i < snapshot->n_groups; i++)
        groups[i] = group_inputs(&snapshot->groups[i]);
    double power_w[DOMAIN_COUNT];
    for (int i = 0; i < DOMAIN_COUNT; i++)
        power_w[i] = snapshot_ratio(snapshot, TOTAL_ENERGY_J + i, TOTAL_METERED_S + i);
    json_put(object, "per_cycle", figures_per_cycle(metrics, groups, snapshot->n_groups));
    json_put(object, "metrics", figures_metrics(metrics, groups, snapshot->n_groups));
    json_put(object, "power_w", figures_domains(power_w));
    json_put(object, "power_total_w",
             json_figure(snapshot_ratio(snapshot, TOTAL_WIDEST_J, TOTAL_WIDEST_METERED_S)));
}

static json_t *spreads_to_json(const struct snapshot *snapshot)
{
    json_t *object = json_object();
    for (size_t i = 0; i < snapshot->n_spreads; i++) {
        const struct spread *spread = &snapshot->spreads[i];
        json_t *figures = json_object();
        json_put(figures, "runs", json_count(spread->moments.count));
        json_put(figures, "mean", json_figure(spread->moments.mean));
        json_put(figures, "stddev", json_figure(moments_stddev(spread->moments)));
        json_put(figures, "min", json_figure(spread->least));
        json_put(figures, "max", json_figure(spread->most));

        json_t *holder = object;
        const char *dot = strchr(spread->name, '.');
        if (dot) {
            AUTO_FREE char *member = xstrndup(spread->name, (size_t)(dot - spread->name));
            if (!json_object_get(object, member))
                json_object_set_new(object, member, json_object());
            holder = json_object_get(object, member);
        }
        json_object_set_new(holder, dot ? dot + 1 : spread->name, figures);
    }
    return object;
}

json_t *snapshot_to_json(const struct snapshot *snapshot, const char *app,
                         const struct metrics *metrics)
{
    json_t *object = json_object(), *nested = NULL;
    json_put(object, "app", json_text(app));
    /* Set here for its place in the order; add_sums() gives its value. */
    json_put(object, "runs", json_null());
    json_put(object, "running", json_count(snapshot->running));
    json_put(object, "lost", json_count(snapshot->lost));
    json_put(object, "first_start", json_time(snapshot->first_us));
    json_put(object, "last_start", json_time(snapshot->last_us));
    add_sums(object, snapshot, false, metrics);
    json_put(object, "coverage", coverage_to_json(snapshot));
    add_ratios(object, snapshot, metrics);
    json_put(object, "spread", spreads_to_json(snapshot));

    if (sum_total(snapshot, TOTAL_RUNS, true) > 0)
        add_sums(nested = json_object(), snapshot, true, metrics);
    json_put(object, "nested", nested ? nested : json_null());
    json_put(object, "lost_sums", json_null());
    const char *why_none =
        snapshot->last_us
            ? "lost runs, and runs within other jobs, are not in the sums"
            : "no run is in that period, but for any that count for their owner alone";
    json_put(object, "reason",
             snapshot_total(snapshot, TOTAL_RUNS) > 0
                 ? figures_reason(object, json_get_figure(object, "cpu_s"))
                 : json_string(why_none));
    return object;
}
