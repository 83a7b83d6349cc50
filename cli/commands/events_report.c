#include "cli/commands/events_report.h"

#include "collectors/events/definition_files.h"
#include "collectors/events/selection.h"
#include "lib/events/generic.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

static json_t *formula_json(const struct formula *formula)
{
    AUTO_FREE char *text = formula_format(formula);
    return json_text(text);
}

static json_t *event_json(const char *name, const struct resolved *resolved)
{
    json_t *events = json_array();
    for (size_t i = 0; i < resolved->n_natives; i++) {
        json_t *event = native_to_json(&resolved->natives[i].event);
        if (resolved->natives[i].scale != 1)
            json_object_set_new(event, "scale", json_figure(resolved->natives[i].scale));
        json_array_append_new(events, event);
    }
    return json_pack("{so ss so so so so so so}", "name", json_text(name), "kind", "event",
                     "formula", formula_json(&resolved->formula), "description",
                     json_text(resolved->description), "note", json_text(resolved->note), "source",
                     json_text(resolved->source), "reason", json_text(resolved_reason(resolved)),
                     "events", events);
}

static json_t *metric_json(const char *name, const struct formula *formula)
{
    return json_pack("{so ss so s[]}", "name", json_text(name), "kind", "metric", "formula",
                     formula_json(formula), "events");
}

static void add_distinct(json_t *list, const json_t *items)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        size_t at = 0;
        while (at < json_array_size(list) &&
               !json_equal(json_array_get(list, at), json_array_get(items, i)))
            at++;
        if (at == json_array_size(list))
            json_array_append(list, json_array_get(items, i));
    }
}

static int show_group(struct catalog *catalog, const char *name, const struct event_group *group,
                      json_t **report, struct error *error)
{
    AUTO_SELECTION struct selection selection = {0};
    int result = selection_add(&selection, catalog, name, error);
    if (result < 0)
        return result;
    json_t *members = json_array(), *events = json_array(), *metrics = json_array();
    for (size_t i = 0; i < selection.n_events; i++) {
        json_t *member = event_json(selection.events[i].name, &selection.events[i].resolved);
        add_distinct(events, json_object_get(member, "events"));
        json_array_append_new(members, member);
    }
    for (size_t i = 0; i < selection.n_metrics; i++)
        json_array_append_new(
            metrics, metric_json(selection.metrics[i].name, &selection.metrics[i].formula));
    *report = json_pack("{so ss sn so so so so}", "name", json_text(name), "kind", "group",
                        "formula", "description", json_text(group->description), "members", members,
                        "metrics", metrics, "events", events);
    return 0;
}

static const struct formula *formula_here(struct catalog *catalog, const struct metrics *metrics,
                                          size_t index)
{
    const struct formula *formula = selection_formula(catalog, metrics, index);
    return formula ? formula : metrics_formula(metrics, index, 0);
}

/* A metric with the code of each event that it uses, or the reason why that has none. */
static json_t *show_metric(struct catalog *catalog, const char *name, const struct formula *formula)
{
    json_t *report = metric_json(name, formula);
    for (size_t i = 0; i < formula->n_operands; i++) {
        AUTO_RESOLVED struct resolved resolved = {0};
        struct error error;
        if (metrics_is_figure(formula->operands[i]))
            continue;
        if (resolve_event(catalog, formula->operands[i], &resolved, &error) < 0) {
            resolved_release(&resolved);
            resolved_set_absent(&resolved, formula->operands[i], error.text);
        }
        AUTO_JSON json_t *operand = event_json(formula->operands[i], &resolved);
        add_distinct(json_object_get(report, "events"), json_object_get(operand, "events"));
        if (!json_get_text(report, "reason"))
            json_object_set(report, "reason", json_object_get(operand, "reason"));
    }
    return report;
}

/* The built-in ones, and those of the site's groups. */
static struct metrics *all_metrics(const struct catalog *catalog)
{
    struct metrics *metrics = metrics_builtin();
    AUTO_TEXTS struct texts names = {0};
    sources_list_groups(catalog->group_dir, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_GROUP struct event_group group = {0};
        if (sources_read_group(catalog->group_dir, names.items[i], &group, NULL) == 0)
            for (size_t k = 0; k < group.n_metrics; k++)
                metrics_define(metrics, group.metrics[k].name, METRIC_FIGURE,
                               &group.metrics[k].formula);
    }
    return metrics;
}

/* The index of the metric; -1 if there is none, or if a table has an event of that name. */
static long find_metric(struct catalog *catalog, const struct metrics *metrics, const char *name)
{
    const struct definitions *definitions = catalog_definitions(catalog);
    return definitions_find(definitions, name, definitions->count) < 0 ? metrics_find(metrics, name)
                                                                       : -1;
}

static int resolve_defined(struct catalog *catalog, const char *name, struct resolved *resolved,
                           struct error *error)
{
    int result = resolve_event(catalog, name, resolved, error);
    if (result == 0 && resolved->undefined)
        return FAIL(error, ENOENT, "%s; --pmu chooses another CPU", resolved_reason(resolved));
    return result;
}

int events_show(struct catalog *catalog, const char *name, json_t **report, struct error *error)
{
    AUTO_GROUP struct event_group group = {0};
    int result = sources_read_group(catalog->group_dir, name, &group, error);
    if (result != -ENOENT)
        return result < 0 ? result : show_group(catalog, name, &group, report, error);
    AUTO(metrics_unref) struct metrics *metrics = all_metrics(catalog);
    long metric = find_metric(catalog, metrics, name);
    if (metric >= 0) {
        *report = show_metric(catalog, name, formula_here(catalog, metrics, metric));
        return 0;
    }
    AUTO_RESOLVED struct resolved resolved = {0};
    if ((result = resolve_defined(catalog, name, &resolved, error)) == 0)
        *report = event_json(name, &resolved);
    return result;
}

static bool matches(const char *name, const char *pattern)
{
    for (; pattern && *name; name++)
        if (name_after(name, pattern))
            return true;
    return !pattern;
}

static json_t *list_groups(struct catalog *catalog, const char *pattern)
{
    json_t *groups = json_array();
    AUTO_TEXTS struct texts names = {0};
    sources_list_groups(catalog->group_dir, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_GROUP struct event_group group = {0};
        struct error error = {0};
        if (sources_read_group(catalog->group_dir, names.items[i], &group, &error) < 0)
            texts_add(&catalog->definitions.problems, error.text);
        else if (matches(names.items[i], pattern))
            json_array_append_new(groups, json_pack("{so so}", "name", json_text(names.items[i]),
                                                    "description", json_text(group.description)));
    }
    return groups;
}

static json_t *list_events(struct catalog *catalog, const char *pattern, bool all)
{
    AUTO_TEXTS struct texts names = {0};
    generic_list(&names);
    catalog_list_defined(catalog, &names);
    size_t defined = names.count;
    sysfs_list(&catalog->machine, &names);
    if (all || pattern)
        pfm_list(catalog_pfm(catalog), &names);
    json_t *events = json_array();
    struct definitions *definitions = &catalog->definitions;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        long index = definitions_find(definitions, name, definitions->count);
        if (!matches(name, pattern) || (i >= defined && index >= 0))
            continue;
        AUTO_RESOLVED struct resolved resolved = {0};
        struct error error;
        if (resolve_quickly(catalog, name, &resolved, &error) == 0)
            json_array_append_new(events, event_json(name, &resolved));
        else if (index >= 0 && !definitions->items[index].problem)
            texts_add(&definitions->problems, error.text);
    }
    return events;
}

json_t *events_list(struct catalog *catalog, const char *pattern, bool all)
{
    json_t *events = list_events(catalog, pattern, all), *groups = list_groups(catalog, pattern);
    json_t *figures = json_array(), *problems = json_array();
    AUTO(metrics_unref) struct metrics *metrics = all_metrics(catalog);
    for (size_t i = 0; i < metrics_count(metrics); i++)
        if (matches(metrics_name(metrics, i), pattern))
            json_array_append_new(
                figures, metric_json(metrics_name(metrics, i), formula_here(catalog, metrics, i)));
    for (size_t i = 0; i < catalog->definitions.problems.count; i++)
        json_array_append_new(problems, json_text(catalog->definitions.problems.items[i]));
    const char *pmu = catalog->machine.pmu;
    return json_pack("{so so so so so}", "pmu", json_text(*pmu ? pmu : NULL), "groups", groups,
                     "events", events, "metrics", figures, "problems", problems);
}

/* NAN if it is not given. */
static double given_value(const struct metric_inputs *inputs, const char *name)
{
    for (size_t i = inputs->n_counters; i-- > 0;)
        if (name_equal(inputs->counters[i].name, name))
            return inputs->counters[i].value;
    return metrics_is_figure(name) ? NAN : metrics_operand(name, inputs);
}

static json_t *eval_metric(struct catalog *catalog, const struct metrics *metrics, size_t index,
                           struct metric_inputs *inputs)
{
    inputs->runtime_s = given_value(inputs, "runtime_s");
    inputs->cpu_s = given_value(inputs, "cpu_s");
    inputs->cpu_count = given_value(inputs, "cpu_count");
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        AUTO_FREE char *name = xasprintf("%s_j", domain_names[domain]);
        inputs->energy_j[domain] = given_value(inputs, name);
    }
    /* The user may give a sum over energy domains in place of its parts. */
    double *package_j = &inputs->energy_j[DOMAIN_PACKAGE];
    *package_j = isnan(*package_j) ? given_value(inputs, "cpu_energy_j") : *package_j;
    *package_j = isnan(*package_j) ? given_value(inputs, "energy_j") : *package_j;
    int counters[FORMULA_OPERAND_LIMIT];
    const struct formula *bound = metrics_bind(metrics, index, inputs, counters);
    const struct formula *formula = bound ? bound : formula_here(catalog, metrics, index);
    double value = metrics_eval(metrics, index, inputs);
    json_t *missing = json_array();
    for (size_t i = 0; isnan(value) && i < formula->n_operands; i++)
        if (isnan(metrics_operand(formula->operands[i], inputs)))
            json_array_append_new(missing, json_text(formula->operands[i]));
    return json_pack("{ss so so so ss*}", "name", metrics_name(metrics, index), "formula",
                     formula_json(formula), "value", json_figure(value), "missing", missing,
                     "reason", metrics_objection(metrics, index, inputs));
}

static json_t *eval_event(const char *name, const struct formula *formula,
                          const struct metric_inputs *inputs)
{
    double values[FORMULA_OPERAND_LIMIT];
    json_t *missing = json_array();
    for (size_t i = 0; i < formula->n_operands; i++) {
        AUTO_FREE char *numbered = xasprintf("N%zu", i);
        values[i] = given_value(inputs, formula->operands[i]);
        values[i] = isnan(values[i]) ? given_value(inputs, numbered) : values[i];
        if (isnan(values[i]))
            json_array_append_new(missing, json_text(formula->operands[i]));
    }
    double value = formula_eval(formula, values);
    for (size_t i = 0; i < formula->n_steps; i++)
        if (isnan(formula->steps[i].constant))
            json_array_append_new(missing, json_string("cpu_max_hz"));
    return json_pack("{so so so so}", "name", json_text(name), "formula", formula_json(formula),
                     "value", value == rint(value) ? json_count(value) : json_figure(value),
                     "missing", missing);
}

static int read_count(const char *text, struct texts *names, double *value, struct error *error)
{
    const char *sign = strrchr(text, '=');
    *value = NAN;
    if (!sign || sign == text ||
        (sign[1] && !streq(sign + 1, "null") && !text_to_double(sign + 1, value)))
        return FAIL(error, EINVAL, "\"%.200s\" is not of the form EVENT=COUNT", text);
    *APPEND(names->items, names->count) = xstrndup(text, sign - text);
    return 0;
}

int events_eval(struct catalog *catalog, const char *name, char **counts, json_t **report,
                struct error *error)
{
    AUTO_GROUP struct event_group group = {0};
    if (sources_read_group(catalog->group_dir, name, &group, NULL) == 0)
        return FAIL(error, EINVAL, "%s is a group; `coretally events show %s` lists its events",
                    name, name);
    AUTO_FREE struct run_counter *counters = NULL;
    size_t n_counters = 0;
    for (; *counts; counts++) {
        struct run_counter *counter = APPEND(counters, n_counters);
        if (read_count(*counts, &catalog->given, &counter->value, error) < 0)
            return -EINVAL;
        counter->name = catalog->given.items[catalog->given.count - 1];
    }
    /* Counts may come from any machine, unless --pmu says which. */
    struct metric_inputs inputs = {counters, n_counters,
                                   .family = catalog->machine.named ? catalog->machine.family
                                                                    : FAMILY_UNKNOWN};
    AUTO(metrics_unref) struct metrics *metrics = all_metrics(catalog);
    long metric = find_metric(catalog, metrics, name);
    if (metric >= 0) {
        *report = eval_metric(catalog, metrics, metric, &inputs);
        return 0;
    }
    if (!isnan(given_value(&inputs, "cpu_max_hz")))
        catalog->machine.max_hz = given_value(&inputs, "cpu_max_hz");
    AUTO_RESOLVED struct resolved resolved = {0};
    int result = resolve_defined(catalog, name, &resolved, error);
    if (result == 0)
        *report = eval_event(name, &resolved.formula, &inputs);
    return result;
}
