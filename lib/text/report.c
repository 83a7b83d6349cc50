#include "lib/text/report.h"

#include <ctype.h>

#include "lib/text/answer.h"
#include "lib/text/coverage.h"
#include "lib/text/labels.h"
#include "lib/text/lines.h"
#include "lib/text/report_parts.h"
#include "lib/text/report_profile.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"
#include "lib/util/timefmt.h"

/* Past this many nodes, only the busiest and the idlest are listed. */
#define NODE_ROWS 16

json_t *measured_names(json_t *rows, const char *member)
{
    json_t *names = json_object(), *row, *value;
    size_t i;
    const char *name;
    json_array_foreach (rows, i, row)
        json_object_foreach (json_object_get(row, member), name, value)
            if (json_is_number(value))
                json_object_set_new(names, name, json_true());
    return names;
}

void add_named_columns(struct table *table, json_t *names)
{
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        AUTO_FREE char *heading = xstrdup(label_of(name));
        for (char *at = heading; *at; at++)
            *at = (char)toupper((unsigned char)*at);
        table_column(table, heading, true);
    }
}

void add_unit_cells(struct table *table, json_t *names, const json_t *values, const char *unit)
{
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused)
        table_cell(table, show_unit(json_get_figure(values, name), unit).text);
}

void add_metric_cells(struct table *table, json_t *names, const json_t *values)
{
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused)
        table_cell(table, show_metric(name, json_get_figure(values, name)).text);
}

/* Appends the outcome, where that says more than the exit code does. */
static bool add_cause(struct buf *out, const json_t *run)
{
    const char *outcome = json_get_text(run, "outcome");
    bool coded = fabs(json_get_figure(run, "exit_code")) > 0;
    if (!outcome || streq(outcome, "completed") || (streq(outcome, "failed") && coded))
        return false;
    add_words(out, outcome);
    return true;
}

void add_state(struct buf *out, const json_t *run)
{
    double exit_code = json_get_figure(run, "exit_code");
    if (add_cause(out, run))
        return;
    if (fabs(exit_code) > 0)
        buf_printf(out, "exit %.0f", exit_code);
    else
        buf_puts(out, text_or(run, "outcome", text_or(run, "state", "-")));
}

void add_state_cell(struct table *table, const json_t *run)
{
    AUTO_BUF struct buf text = {0};
    add_state(&text, run);
    table_cell(table, text.data);
}

void add_owner_cell(struct table *table, const json_t *run)
{
    table_cell(table, text_or(run, "user", show_member(run, "uid").text));
}

void add_tags(struct buf *out, json_t *tags)
{
    const char *key, *separator = "";
    json_t *unused;
    json_object_foreach (tags, key, unused) {
        buf_printf(out, "%s%s=%s", separator, key, text_or(tags, key, ""));
        separator = ", ";
    }
}

void print_section(FILE *out, const struct table *table)
{
    if (table->n_cells == table->n_columns)
        return;
    fputc('\n', out);
    table_print(table, out);
}

static void print_title(FILE *out, const json_t *run)
{
    AUTO_BUF struct buf title = {0};
    const char *name = json_get_text(run, "name"), *host = json_get_text(run, "host");
    buf_printf(&title, "Job %s", text_or(run, "id", "-"));
    if (name && !streq(name, json_get_text(run, "id")))
        buf_printf(&title, " (%s)", name);
    if (json_get_figure(run, "run") > 1)
        buf_printf(&title, ", run %s,", show_member(run, "run").text);
    bool merged = json_get_figure(run, "merged_nodes") > 1;
    if (host && !merged)
        buf_printf(&title, " on %s", host);
    if (!add_covered_nodes(&title, run, host && !merged ? ", " : " on ") && merged)
        buf_printf(&title, " on %s nodes", show_member(run, "merged_nodes").text);
    const char *state = text_or(run, "state", "-");
    buf_puts(&title, ": ");
    if (!add_cause(&title, run))
        buf_puts(&title, streq(state, "lost") ? "lost (its end was never seen)"
                                              : text_or(run, "outcome", state));
    if (!isnan(json_get_figure(run, "exit_code")))
        buf_printf(&title, ", exit code %s", show_member(run, "exit_code").text);
    else if (streq(state, "finished") && !json_get_text(run, "outcome"))
        buf_puts(&title, ", outcome unknown");
    print_line(out, "%s", title.data);
}

static void print_metrics(FILE *out, json_t *totals)
{
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, "FIGURE\t>VALUE");
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(totals, "metrics"), name, value) {
        /* cpu_utilization is already shown beside the CPU time. */
        if (json_is_number(value) && !streq(name, "cpu_utilization")) {
            table_cell(&table, label_of(name));
            table_cell(&table, show_metric(name, json_number_value(value)).text);
        }
    }
    print_section(out, &table);
}

/* The names of the figures that are null, and the daemon's reason, which usually mentions some of
 * them. */
struct missing {
    struct buf names;
    const char *reason;
};

static void add_missing(struct missing *missing, const char *name, const char *label)
{
    if (!missing->reason || !strstr(missing->reason, name))
        buf_printf(&missing->names, "%s%s", missing->names.length ? ", " : "", label);
}

static void print_counters(FILE *out, json_t *totals, struct missing *missing)
{
    AUTO_JSON json_t *rows = json_pack("[O]", totals),
                     *per_cycle = measured_names(rows, "per_cycle");
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, "EVENT\t>COUNT\t>COUNTED FOR");
    if (json_object_size(per_cycle))
        table_columns(&table, ">PER CYCLE");
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(totals, "counters"), name, value) {
        if (!json_is_number(value)) {
            add_missing(missing, name, label_of(name));
            continue;
        }
        table_cell(&table, label_of(name));
        table_cell(&table, show_number(json_number_value(value)).text);
        table_cell(&table, show_percent(nested_figure(totals, "coverage", name)).text);
        if (json_object_size(per_cycle))
            table_cell(&table, show_number(nested_figure(totals, "per_cycle", name)).text);
    }
    print_section(out, &table);
}

static void add_missing_energy(struct missing *missing, json_t *totals)
{
    json_t *domains = json_object_get(totals, "energy_j"), *value;
    if (json_object_size(domains) && isnan(whole_energy(domains))) {
        add_missing(missing, "energy", "Energy");
        return;
    }
    const char *domain;
    json_object_foreach (domains, domain, value) {
        if (json_is_number(value) ||
            (streq(domain, "gpu") && !(json_get_figure(totals, "gpus") > 0)))
            continue;
        AUTO_FREE char *name = xasprintf("%s energy", domain);
        AUTO_FREE char *label = xasprintf("%s energy", domain_label(domain));
        add_missing(missing, name, label);
    }
}

static void print_energy(FILE *out, json_t *totals)
{
    const char *method = json_get_text(totals, "energy_method"), *name;
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, "METER\t>ENERGY\t>MEAN POWER\tMETHOD");
    json_t *value;
    json_object_foreach (json_object_get(totals, "energy_j"), name, value) {
        if (!json_is_number(value))
            continue;
        table_cell(&table, domain_label(name));
        AUTO_FREE char *key = xasprintf("%s_j", name);
        add_joules_cell(&table, json_number_value(value), totals, key);
        table_cell(&table, show_unit(nested_figure(totals, "power_w", name), "W").text);
        table_cell(&table, method);
    }
    table_drop_if_missing(&table, "METHOD");
    print_section(out, &table);
}

/* A job that shared its node has none of these, which is no lack worth a line. */
static void print_node_totals(FILE *out, json_t *run, struct missing *missing)
{
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, "WHOLE NODE\t>TOTAL\t>COUNTED FOR");
    const char *name;
    json_t *total;
    json_object_foreach (json_object_get(run, "node_totals"), name, total) {
        double value = json_get_figure(total, "value");
        if (isnan(value)) {
            if (json_get_figure(run, "held_node_s") > 0)
                add_missing(missing, name, label_of(name));
            continue;
        }
        table_cell(&table, label_of(name));
        table_cell(&table,
                   (streq(strrchr(name, '_'), "_bytes") ? show_bytes : show_number)(value).text);
        table_cell(&table, show_percent(json_get_figure(total, "coverage")).text);
    }
    print_section(out, &table);
}

/* A clause of a reason may start with names, as in "cycles, cache-misses: no such counter". */
static void print_clause(FILE *out, char *clause)
{
    AUTO_BUF struct buf text = {0};
    char *cause = strstr(clause, ": ");
    if (cause) {
        *cause = '\0';
        for (char *rest = clause; rest;) {
            char *name = rest, *comma = strstr(rest, ", ");
            rest = comma ? comma + 2 : NULL;
            if (comma)
                *comma = '\0';
            buf_printf(&text, "%s%s ", label_of(name), rest ? "," : ":");
        }
    }
    buf_puts(&text, cause ? cause + 2 : clause);
    print_wrapped(out, "  - ", buf_text(&text));
}

static void print_missing(FILE *out, const struct missing *missing)
{
    if (!missing->names.length && !missing->reason)
        return;
    fputs("\nNot measured, or only in part:\n", out);
    if (missing->names.length) {
        AUTO_FREE char *text = xasprintf("%s%s", missing->names.data,
                                         missing->reason ? "" : " (see 'coretally doctor')");
        print_wrapped(out, "  - ", text);
    }
    AUTO_FREE char *reasons = xstrdup(missing->reason);
    for (char *rest = reasons; rest;)
        print_clause(out, text_trim(strsep(&rest, ";")));
}

void report_figures(FILE *out, json_t *totals)
{
    struct missing missing = {.reason = json_get_text(totals, "reason")};
    /* Where the daemon knows no cause, its reason only lists what is missing. */
    if (missing.reason && text_after(missing.reason, "not measured: "))
        missing.reason = NULL;
    if (isnan(json_get_figure(totals, "cpu_s")))
        add_missing(&missing, "CPU time", "CPU time");
    print_metrics(out, totals);
    print_energy(out, totals);
    add_missing_energy(&missing, totals);
    print_node_totals(out, totals, &missing);
    print_counters(out, totals, &missing);
    print_missing(out, &missing);
    buf_release(&missing.names);
}

static double seconds_between(const char *start, const char *end)
{
    int64_t start_us, end_us;
    if (!start || !end || time_parse(start, 0, &start_us, NULL) < 0 ||
        time_parse(end, 0, &end_us, NULL) < 0)
        return NAN;
    return (double)(end_us - start_us) / US_PER_S;
}

static void print_steps(FILE *out, json_t *steps)
{
    AUTO_JSON json_t *events = measured_names(steps, "counters");
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, "STEP\tAPP\t>RUNTIME\t>CPU TIME");
    add_named_columns(&table, events);
    size_t i;
    json_t *step;
    json_array_foreach (steps, i, step) {
        double runtime_s =
            seconds_between(json_get_text(step, "start"), json_get_text(step, "end"));
        table_cell(&table, json_get_text(step, "name"));
        table_cell(&table, json_get_text(step, "app"));
        table_cell(&table, show_duration(runtime_s).text);
        table_cell(&table, show_core_time(json_get_figure(step, "cpu_s")).text);
        add_unit_cells(&table, events, json_object_get(step, "counters"), "");
    }
    print_section(out, &table);
}

static int busiest_first(const void *left, const void *right)
{
    double a = json_number_value(json_object_get(*(json_t *const *)left, "cpu_s"));
    double b = json_number_value(json_object_get(*(json_t *const *)right, "cpu_s"));
    return (a < b) - (a > b);
}

static void print_nodes(FILE *out, const json_t *per_node)
{
    size_t count = json_array_size(per_node);
    AUTO_FREE const json_t **nodes = xcalloc(count, sizeof(*nodes));
    for (size_t i = 0; i < count; i++)
        nodes[i] = json_array_get(per_node, i);
    if (count > NODE_ROWS)
        qsort(nodes, count, sizeof(*nodes), busiest_first);
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, "NODE\tSTATE\t>RUNTIME\t>CPU TIME\t>CPU USE\t>IPC\t>ENERGY");
    for (size_t i = 0; i < count; i++) {
        if (count > NODE_ROWS && i == NODE_ROWS / 2)
            i = count - NODE_ROWS / 2;
        const json_t *node = nodes[i];
        table_cell(&table, json_get_text(node, "host"));
        add_state_cell(&table, node);
        table_cell(&table, show_duration(json_get_figure(node, "runtime_s")).text);
        add_cpu_time_cell(&table, node);
        table_cell(&table, show_percent(nested_figure(node, "metrics", "cpu_utilization")).text);
        table_cell(&table, show_fixed(nested_figure(node, "metrics", "ipc"), 2).text);
        add_energy_cell(&table, node, "energy_total_j");
    }
    print_section(out, &table);
    if (count > NODE_ROWS)
        fprintf(out, "  These are the %d busiest and the %d idlest; --json has all %zu.\n",
                NODE_ROWS / 2, NODE_ROWS / 2, count);
}

void report_run(FILE *out, json_t *run)
{
    const json_t *verdict = json_object_get(run, "verdict");
    report_other_clusters(out, run);
    report_array(out, run);
    print_title(out, run);
    print_verdict(out, verdict);
    report_breakdown(out, run);
    print_limits(out, run);
    print_findings(out, json_object_get(run, "findings"));
    print_facts(out, run);
    print_steps(out, json_object_get(run, "steps"));
    if (json_get_text(run, "pruned"))
        fprintf(out, "\nAll but its totals and findings was pruned on %s.\n",
                show_time(json_get_text(run, "pruned")).text);
    print_nodes(out, json_object_get(run, "per_node"));
    report_figures(out, run);
    print_sbatch(out, json_object_get(verdict, "sbatch"));
}

char *report_to_text(void (*report)(FILE *out, json_t *answer), json_t *answer)
{
    char *text = NULL;
    FILE *out = open_memstream(&text, &(size_t){0});
    if (!out)
        abort();
    if (json_get_text(answer, "warning"))
        print_wrapped(out, "Warning: ", json_get_text(answer, "warning"));
    report(out, answer);
    fclose(out);
    return text;
}
