#include "lib/runs/node_totals.h"

#include "lib/runs/figures.h"
#include "lib/runs/values.h"
#include "lib/util/alloc.h"

#define TOTAL_LIMIT 64
#define TOTAL_NAME_LIMIT 64
/* The reads at a run's start and end come a moment late, which needs no explaining. */
#define WHOLE_SHARE 0.99

const struct run_total *run_find_total(const struct run *run, const char *name)
{
    for (size_t i = 0; i < run->n_node_totals; i++)
        if (streq(run->node_totals[i].name, name))
            return &run->node_totals[i];
    return NULL;
}

void run_add_total(struct run *run, const char *name, double value, double covered_s)
{
    struct run_total *total = (struct run_total *)run_find_total(run, name);
    if (!total) {
        total = APPEND(run->node_totals, run->n_node_totals);
        *total = (struct run_total){xstrdup(name), NAN, 0};
    }
    total->value = add_measured(total->value, value);
    total->covered_s += covered_s;
}

double run_total_coverage(const struct run *run, const struct run_total *total)
{
    if (isnan(total->value))
        return 0;
    double coverage = ratio(total->covered_s, run->runtime_s);
    return coverage > 1 ? 1 : coverage;
}

static void merge_total(struct run *run, const char *name, const struct run *const nodes[2])
{
    double value = 0, covered = 0, count = 0;
    for (int i = 0; i < 2; i++) {
        const struct run_total *total = run_find_total(nodes[i], name);
        double weight = (double)MAX(nodes[i]->merged_nodes, 1);
        value += total ? total->value : NAN;
        covered += total ? weight * run_total_coverage(nodes[i], total) : 0;
        count += weight;
    }
    run_add_total(run, name, value, isnan(value) ? 0 : run->runtime_s * covered / count);
}

void node_totals_merge(struct run *run, const struct run *a, const struct run *b)
{
    const struct run *const nodes[] = {a, b};
    for (int node = 0; node < 2; node++)
        for (size_t i = 0; i < nodes[node]->n_node_totals; i++)
            if (!run_find_total(run, nodes[node]->node_totals[i].name))
                merge_total(run, nodes[node]->node_totals[i].name, nodes);
}

static json_t *explain(const struct run *run, const struct run_total *total)
{
    double coverage = run_total_coverage(run, total);
    if (isnan(total->value) && run->held_node_s == 0)
        return json_string("the job did not hold the whole node");
    if (isnan(total->value))
        return json_string(run->merged_nodes > 1
                               ? "not measured on every node"
                               : "no reading while the job held the node (see coretally doctor)");
    if (!(coverage < WHOLE_SHARE))
        return json_null();
    double held = ratio(run->held_node_s, run->runtime_s);
    if (held < WHOLE_SHARE)
        return json_sprintf("covers %.0f%% of the run; the job held the whole node for %.0f%%",
                            100 * coverage, 100 * held);
    return json_sprintf("covers %.0f%% of the run; there is no reading for the rest",
                        floor(100 * coverage));
}

json_t *node_totals_to_json(const struct run *run, bool explained)
{
    json_t *totals = json_object();
    for (size_t i = 0; i < run->n_node_totals; i++) {
        const struct run_total *total = &run->node_totals[i];
        json_t *object = json_object();
        json_put(object, "value", json_exact(total->value));
        json_put(object, "covered_s", json_figure(total->covered_s));
        if (explained) {
            json_put(object, "coverage", json_figure(run_total_coverage(run, total)));
            json_put(object, "reason", explain(run, total));
        }
        json_put(totals, total->name, object);
    }
    return totals;
}

int node_totals_from_json(struct run *run, json_t *json, struct error *error)
{
    if (value_check_object(json, "node_totals", error) < 0)
        return -EINVAL;
    if (json_object_size(json) > TOTAL_LIMIT)
        return FAIL(error, EINVAL, "there are more than %d node_totals", TOTAL_LIMIT);
    const char *name;
    json_t *total;
    json_object_foreach (json, name, total) {
        size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
        if (!length || length > TOTAL_NAME_LIMIT || name[length])
            return FAIL(error, EINVAL,
                        "a name in node_totals must have 1 to %d of a-z, 0-9 and _, not \"%.80s\"",
                        TOTAL_NAME_LIMIT, name);
        double value, covered_s;
        const json_t *covered = json_object_get(total, "covered_s");
        if (value_check_object(total, name, error) < 0 ||
            value_read_figure(json_object_get(total, "value"), name, &value, error) < 0 ||
            value_read_figure(covered, "covered_s", &covered_s, error) < 0)
            return -EINVAL;
        run_add_total(run, name, value, covered ? covered_s : isnan(value) ? 0 : run->runtime_s);
    }
    return 0;
}
