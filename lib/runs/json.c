#include "lib/runs/json.h"
#include "lib/profile/run_profile.h"

#include <strings.h>

#include "lib/accounting/thread_stats.h"
#include "lib/analysis/findings.h"
#include "lib/analysis/phases.h"
#include "lib/analysis/verdict.h"
#include "lib/runs/figures.h"
#include "lib/runs/node_totals.h"
#include "lib/runs/run_arrays.h"
#include "lib/runs/run_attachments.h"
#include "lib/runs/search.h"
#include "lib/runs/values.h"
#include "lib/util/alloc.h"
#include "lib/util/cpus.h"
#include "lib/util/jsontext.h"

static json_t *field_to_json(const struct run *run, const struct run_field *field, bool exact)
{
    switch (field->type) {
    case FIELD_TEXT: {
        const char *text = RUN_FIELD(run, field, char *);
        if (field->unit != UNIT_TAGS)
            return json_text(text);
        json_t *tags = text ? json_loads(text, 0, NULL) : NULL;
        return tags ? tags : json_object();
    }
    case FIELD_INTEGER:
        return json_known(RUN_FIELD(run, field, int64_t));
    case FIELD_TIME:
        return (exact ? json_exact_time : json_time)(RUN_FIELD(run, field, int64_t));
    case FIELD_CHOICE:
        return json_text(field->choices[RUN_FIELD(run, field, int)]);
    default:
        return (field->unit == UNIT_BYTES ? json_exact : json_figure)(field_get(run, field));
    }
}

static void put_field(json_t *object, const struct run *run, const struct run_field *field,
                      bool exact)
{
    const char *name = field_json_name(field);
    if (!name)
        return;
    if (field->domain) {
        if (!json_object_get(object, name))
            json_put(object, name, json_object());
        object = json_object_get(object, name);
        name = field->domain;
    }
    json_put(object, name, field_to_json(run, field, exact));
}

static json_t *fields_to_json(const struct run *run, bool exact)
{
    json_t *object = json_object();
    for (const struct run_field *field = run_fields; field->name; field++)
        put_field(object, run, field, exact);
    json_put(object, "node_totals", node_totals_to_json(run, !exact));
    return object;
}

/* A derived counter is covered no better than its operands. */
static double derived_coverage(const struct run *run, const struct metrics *metrics,
                               const char *name)
{
    size_t index = 0;
    while (metrics_kind(metrics, index) != METRIC_COUNTER ||
           !streq(metrics_name(metrics, index), name))
        index++;
    struct metric_inputs inputs = run_inputs(run);
    int operands[FORMULA_OPERAND_LIMIT];
    const struct formula *formula = metrics_bind(metrics, index, &inputs, operands);
    double coverage = formula ? 1 : 0;
    for (size_t i = 0; formula && i < formula->n_operands; i++)
        if (operands[i] >= 0)
            coverage = fmin(coverage, run->counters[operands[i]].coverage);
    return coverage;
}

static json_t *coverage_to_json(json_t *counters, const struct run *run,
                                const struct metrics *metrics)
{
    json_t *coverage = json_object();
    for (void *each = json_object_iter(counters); each;
         each = json_object_iter_next(counters, each)) {
        const char *name = json_object_iter_key(each);
        int at = run_find_counter(run, name);
        json_put(coverage, name,
                 json_figure(at >= 0 ? run->counters[at].coverage
                                     : derived_coverage(run, metrics, name)));
    }
    return coverage;
}

/* Adds the ratios, and how much of the run its totals cover. */
static void add_figures(json_t *object, const struct run *run, const struct metrics *metrics)
{
    double metered_s[DOMAIN_COUNT], metered_total_s = run_metered_total(run);
    run_metered_times(run, metered_s);
    double measured_s = isnan(run->cpu_s) ? NAN : covered_time(run->measured_s, run->runtime_s);
    figures_add_run(object, run, metrics);
    json_put(object, "power_total_w", json_figure(ratio(run_energy_total(run), metered_total_s)));
    json_put(object, "covered",
             figures_covered(run->runtime_s, measured_s, metered_total_s, metered_s));
}

static void add_covered_nodes(json_t *object, const struct run *run)
{
    long long covered = run_covered_nodes(run), nodes = run->nodes;
    json_put(json_object_get(object, "covered"), "nodes",
             json_share((double)covered, nodes > 0 ? (double)nodes : NAN));
    /* One node's own run leaves this unsaid, since its reason goes into the merged run's. */
    const char *reason = json_get_text(object, "reason");
    if (run->merged_nodes > 0 && run_lacks_nodes(run))
        json_put(object, "reason",
                 json_sprintf("the figures are those of %lld of %lld nodes%s%s", covered, nodes,
                              reason ? "; " : "", reason ? reason : ""));
}

json_t *run_to_json(const struct run *run, const struct metrics *metrics,
                    const struct bandwidth *matrix)
{
    struct metric_inputs inputs = run_inputs(run);
    json_t *object = fields_to_json(run, false);
    add_figures(object, run, metrics);
    add_covered_nodes(object, run);
    json_put(object, "core_hours", json_figure(run_core_hours(run)));
    json_put(object, "coverage",
             coverage_to_json(json_object_get(object, "counters"), run, metrics));
    json_put(object, "per_cycle", figures_per_cycle(metrics, &inputs, 1));
    json_put(object, "steps", part_to_json(run, &part_table[PART_STEPS], FORM_SHOWN));
    json_t *findings = findings_json(run, metrics, matrix);
    json_put(object, "findings", findings);
    json_put(object, "verdict", verdict_json(run, findings));
    return object;
}

json_t *run_node_to_json(const struct run *run, const struct metrics *metrics)
{
    json_t *object = json_object();
    for (const struct run_field *field = run_fields; field->name; field++)
        if (field->per_node)
            put_field(object, run, field, false);
    json_put(object, "node_totals", node_totals_to_json(run, true));
    add_figures(object, run, metrics);
    return object;
}

static json_t *run_to_record(const struct run *run, const struct metrics *metrics)
{
    struct metric_inputs inputs = run_inputs(run);
    json_t *counters = figures_counters(metrics, &inputs, 1);
    /* The importer would add a ratio up. It gets the operands, and can divide their sums. */
    for (size_t i = 0; metrics && i < metrics_count(metrics); i++)
        if (metrics_kind(metrics, i) == METRIC_COUNTER && figures_is_ratio(metrics, i, &inputs))
            json_object_del(counters, metrics_name(metrics, i));
    for (size_t i = 0; i < run->n_counters; i++)
        json_object_set_new(counters, run->counters[i].name, json_exact(run->counters[i].value));

    json_t *record = fields_to_json(run, true);
    json_put(record, "counters", counters);
    json_put(record, "coverage", coverage_to_json(counters, run, metrics));
    for (const struct part *part = part_table; part < part_table + PART_COUNT; part++)
        json_put(record, part->name, part_to_json(run, part, FORM_EXACT));
    ATTACHMENTS_FOREACH (each) {
        const void *object = attachment_get(run, each);
        json_put(record, each->name, object ? each->to_json(object) : json_null());
    }
    return record;
}

static void add_line(struct buf *text, json_t *record, int64_t cursor)
{
    json_put(record, "cursor", json_known(cursor));
    jsontext_add_exact(text, record);
    buf_putc(text, '\n');
    json_decref(record);
}

void run_add_record(struct buf *text, const struct run *run, const struct metrics *metrics,
                    int64_t cursor)
{
    add_line(text, run_to_record(run, metrics), cursor);
}

void run_add_local_record(struct buf *text, const struct run *run, const struct metrics *metrics,
                          int64_t cursor)
{
    json_t *record = run_to_record(run, metrics);
    json_put(record, "serial", json_integer(run->key));
    add_line(text, record, cursor);
}

static int read_tags(json_t *tags, size_t limit, char **text, struct error *error)
{
    if (value_check_object(tags, "tags", error) < 0)
        return -EINVAL;
    const char *name;
    json_t *value;
    json_object_foreach (tags, name, value)
        if (!json_is_string(value))
            return FAIL(error, EINVAL, "the tag \"%.80s\" must be text, in quotes", name);
    if (json_object_size(tags))
        *text = json_dumps(tags, JSON_COMPACT | JSON_SORT_KEYS);
    if (*text && strlen(*text) > limit)
        return FAIL(error, EINVAL, "tags are longer than %zu bytes", limit);
    return 0;
}

static int check_domains(json_t *object, const char *member, struct error *error)
{
    if (value_check_object(object, member, error) < 0)
        return -EINVAL;
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        int domain = 0;
        while (domain < DOMAIN_COUNT && !streq(domain_names[domain], name))
            domain++;
        if (domain == DOMAIN_COUNT)
            return FAIL(error, EINVAL, "%s has \"%.80s\": use package, dram, node or gpu", member,
                        name);
    }
    return 0;
}

static int read_choice(struct run *run, const struct run_field *field, const json_t *value,
                       struct error *error)
{
    if (json_is_unknown(value))
        return 0;
    AUTO_BUF struct buf names = {0};
    for (int i = 0; !streq(field->choices[i], ""); i++) {
        if (!field->choices[i])
            continue;
        if (json_is_string(value) && !strcasecmp(json_string_value(value), field->choices[i])) {
            RUN_FIELD(run, field, int) = i;
            return 0;
        }
        buf_printf(&names, "%s%s", names.length ? ", " : "", field->choices[i]);
    }
    return FAIL(error, EINVAL, "%s must be one of %s", field->name, buf_text(&names));
}

static int read_field(struct run *run, const struct run_field *field, const char *name,
                      json_t *value, struct error *error)
{
    if (field->domain) {
        if (check_domains(value, name, error) < 0)
            return -EINVAL;
        value = json_object_get(value, field->domain);
    }
    switch (field->type) {
    case FIELD_TEXT: {
        size_t limit = field->most ? (size_t)field->most : RUN_NAME_LIMIT;
        char **text = &RUN_FIELD(run, field, char *);
        return field->unit == UNIT_TAGS ? read_tags(value, limit, text, error)
                                        : value_read_text(value, name, limit, text, error);
    }
    case FIELD_INTEGER:
        return value_read_integer(value, name, field->least, field->most ? field->most : INT32_MAX,
                                  &RUN_FIELD(run, field, int64_t), error);
    case FIELD_TIME:
        return value_read_time(value, name, &RUN_FIELD(run, field, int64_t), error);
    case FIELD_CHOICE:
        return read_choice(run, field, value, error);
    default:
        return value_read_figure(value, name, &RUN_FIELD(run, field, double), error);
    }
}

static int read_counters(struct run *run, const json_t *json, struct error *error)
{
    json_t *counters = json_object_get(json, "counters"), *value;
    const json_t *coverage = json_object_get(json, "coverage");
    if (value_check_object(counters, "counters", error) < 0 ||
        value_check_object(coverage, "coverage", error) < 0)
        return -EINVAL;
    if (json_object_size(counters) > RUN_COUNTER_LIMIT)
        return FAIL(error, EINVAL, "there are more than %d counters", RUN_COUNTER_LIMIT);

    const char *name;
    json_object_foreach (counters, name, value) {
        if (!*name || strlen(name) > RUN_NAME_LIMIT)
            return FAIL(error, EINVAL, "a counter's name must have 1 to %d bytes", RUN_NAME_LIMIT);
        struct run_counter *counter = APPEND(run->counters, run->n_counters);
        const json_t *share = json_object_get(coverage, name);
        counter->name = xstrdup(name);
        /* One that is derived as a difference can fall below zero. */
        AUTO_JSON json_t *size =
            json_is_number(value) ? json_real(fabs(json_number_value(value))) : json_incref(value);
        if (value_read_figure(size, name, &counter->value, error) < 0 ||
            value_read_figure(share, "coverage", &counter->coverage, error) < 0)
            return -EINVAL;
        counter->value = copysign(counter->value, json_number_value(value));
        if (!share)
            counter->coverage = !isnan(counter->value);
    }
    return 0;
}

static int complete_energy(struct run *run, json_t *powers, struct error *error)
{
    if (check_domains(powers, "power_w", error) < 0)
        return -EINVAL;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        double power_w;
        if (value_read_figure(json_object_get(powers, domain_names[domain]), "power_w", &power_w,
                              error) < 0)
            return -EINVAL;
        if (isnan(run->energy_j[domain]))
            run->energy_j[domain] = power_w * covered_time(run->metered_s[domain], run->runtime_s);
    }
    return 0;
}

static int complete_times(struct run *run, const json_t *json, struct error *error)
{
    if (run->runtime_s >= (double)TIME_LIMIT_US / US_PER_S)
        return FAIL(error, EINVAL, "runtime_s is too long");
    int64_t runtime_us = isnan(run->runtime_s) ? -1 : llround(run->runtime_s * US_PER_S);
    if (!run->start_us && runtime_us >= 0 && run->end_us > runtime_us)
        run->start_us = run->end_us - runtime_us;
    if (!run->start_us)
        return FAIL(error, EINVAL, "a run needs a start, or an end and a runtime_s");
    if (!json_object_get(json, "end") && runtime_us >= 0 && run->state != RUN_RUNNING)
        run->end_us = MIN(run->start_us + runtime_us, TIME_LIMIT_US - 1);
    /* Where the runtime is given, an end before the start is a clock that was set back. */
    if (runtime_us < 0 && run->end_us) {
        if (run->end_us < run->start_us)
            return FAIL(error, EINVAL, "end is before start");
        run->runtime_s = (double)(run->end_us - run->start_us) / US_PER_S;
    }
    return 0;
}

/* Works out what a person would leave out. */
static int complete(struct run *run, const json_t *json, struct error *error)
{
    if (!run->id)
        return FAIL(error, EINVAL, "a run needs an id");
    if (complete_times(run, json, error) < 0 ||
        complete_energy(run, json_object_get(json, "power_w"), error) < 0)
        return -EINVAL;
    if (!json_object_get(json, "energy_total_j"))
        run->energy_total_j = energy_widest(run->energy_j);
    if (!json_object_get(json, "outcome") && run->state == RUN_FINISHED && run->exit_code != -1)
        run->outcome = run->exit_code ? OUTCOME_FAILED : OUTCOME_COMPLETED;

    struct metric_inputs inputs = run_inputs(run);
    if (!json_object_get(json, "cpu_s"))
        run->cpu_s =
            ratio(inputs_role_value(&inputs, ROLE_CPU_CYCLES) / 1e9,
                  fabs(json_get_figure(json_object_get(json, "metrics"), "frequency_ghz")));

    struct cpus cpus = {0};
    struct error cause;
    if (run->cpus && cpus_parse(run->cpus, &cpus, &cause) < 0)
        return FAIL(error, EINVAL, "cpus: %s", cause.text);
    if (run->cpus && !json_object_get(json, "cpu_count"))
        run->cpu_count = cpus_count(&cpus);
    return 0;
}

int run_from_json(const json_t *json, struct run **result, struct error *error)
{
    if (!json_is_object(json))
        return FAIL(error, EINVAL, "a run must be a JSON object");
    AUTO_RUN struct run *run = run_new();
    run->state = RUN_FINISHED;
    run->parts = RUN_ALL_PARTS;
    for (const struct run_field *field = run_fields; field->name; field++) {
        const char *name = field_json_name(field);
        if (name && read_field(run, field, name, json_object_get(json, name), error) < 0)
            return -EINVAL;
    }
    if (read_counters(run, json, error) < 0 || complete(run, json, error) < 0 ||
        node_totals_from_json(run, json_object_get(json, "node_totals"), error) < 0)
        return -EINVAL;
    for (const struct part *part = part_table; part < part_table + PART_COUNT; part++) {
        const json_t *items = json_object_get(json, part->name);
        if (!json_is_unknown(items) && part_from_json(run, part, items, NULL, error) < 0)
            return -EINVAL;
    }
    ATTACHMENTS_FOREACH (each) {
        const json_t *given = json_object_get(json, each->name);
        if (json_is_unknown(given))
            continue;
        attachment_set(run, each, each->from_json(given, error));
        if (!attachment_get(run, each))
            return -EINVAL;
    }
    if (!json_object_get(json, "profile_samples"))
        run_summarize_profile(run, run->profile);
    if (!json_object_get(json, "processes") && run->n_thread_times)
        run->processes = thread_stats_count_busy(run).processes;
    if (isnan(run->stalled_s))
        phases_summarize(run, run->timeline);
    *result = TAKE(run);
    return 0;
}

static bool is_other_member(const char *name)
{
    static const char *const others[] = {
        "counters",     "coverage",    "covered",   "power_w", "power_total_w",
        "core_hours",   "words",       "per_cycle", "metrics", "findings",
        "per_node",     "cursor",      "per_cpu",   "steps",   "memory",
        "thread_times", "node_totals", "verdict",   "serial",
    };
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        if (*others[i] == *name && streq(others[i], name))
            return true;
    ATTACHMENTS_FOREACH (each)
        if (streq(each->name, name))
            return true;
    return false;
}

int run_check_members(const json_t *json, struct error *error)
{
    /* Members mostly come in the order of the fields, so each search starts after the last. */
    const struct run_field *last = run_fields;
    json_t *object = (json_t *)json;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        if (is_other_member(name))
            continue;
        const struct run_field *field = last;
        do
            field = field[1].name ? field + 1 : run_fields;
        while (!streq(field_json_name(field), name) && field != last);
        if (!streq(field_json_name(field), name))
            return FAIL(error, EINVAL, "a run has no member \"%.80s\"", name);
        last = field;
    }
    return 0;
}
