#include "lib/text/answer.h"
#include "lib/text/coverage.h"
#include "lib/text/labels.h"
#include "lib/text/lines.h"
#include "lib/text/report_parts.h"

static struct shown show_watts(double watts)
{
    return show_unit(watts, "W");
}

/* The spreads, and groups of them, that are no metrics. */
static const struct measure {
    const char *name;
    struct shown (*show)(double value);
    const char *(*label)(const char *name);
    const char *after;
} measures[] = {
    {"runtime_s", show_duration, label_of, ""},
    {"cpu_s", show_core_time, label_of, ""},
    {"energy_j", show_energy, domain_label, " energy"},
    {"power_w", show_watts, domain_label, " power"},
    {"per_cycle", show_number, label_of, " per cycle"},
};

static void add_spread(struct table *table, const json_t *spread, const char *name,
                       const char *group)
{
    static const char *const columns[] = {"mean", "stddev", "min", "max"};
    struct measure measure = {.label = label_of, .after = ""};
    for (size_t i = 0; i < ARRAY_LEN(measures); i++)
        if (streq(measures[i].name, group ? group : name))
            measure = measures[i];
    /* Instructions per cycle have a row already, as a metric, and cycles per cycle are 1. */
    if (streq(group, "per_cycle") && (streq(label_of(name), label_of("instructions")) ||
                                      streq(label_of(name), label_of("cycles"))))
        return;
    table_cellf(table, "%s%s", measure.label(name), measure.after);
    for (size_t i = 0; i < ARRAY_LEN(columns); i++) {
        double value = json_get_figure(spread, columns[i]), most = json_get_figure(spread, "max");
        /* Equal values leave a rounding error as their deviation. */
        if (streq(columns[i], "stddev") && value < 1e-12 * most)
            value = 0;
        struct shown shown = measure.show == show_energy ? show_energy_among(value, most)
                             : measure.show              ? measure.show(value)
                                                         : show_metric(name, value);
        table_cell(table, shown.text);
    }
}

/* A member such as "metrics" is not a spread itself, but an object of spreads. */
static void add_spreads(struct table *table, json_t *spreads, const char *group)
{
    const char *name;
    json_t *spread;
    json_object_foreach (spreads, name, spread) {
        if (!json_is_number(json_object_get(spread, "mean")))
            add_spreads(table, spread, name);
        else if (json_get_figure(spread, "runs") > 1)
            add_spread(table, spread, name, group);
    }
}

static void print_sums(FILE *out, const json_t *app)
{
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, "\t");
    AUTO_BUF struct buf text = {0};
    const char *first = json_get_text(app, "first_start"), *last = json_get_text(app, "last_start");
    if (first && streq(first, last))
        buf_puts(&text, show_time(first).text);
    else if (first)
        buf_printf(&text, "from %s to %s", show_time(first).text, show_time(last).text);
    add_fact(&table, "Started", &text);
    if (!isnan(json_get_figure(app, "runtime_s")))
        buf_printf(&text, "%s in all", show_duration(json_get_figure(app, "runtime_s")).text);
    add_fact(&table, "Runtime", &text);
    add_cpu_time_and_energy(&table, app);
    print_section(out, &table);
}

static void add_note(struct buf *title, double count, const char *what)
{
    if (count > 0)
        buf_printf(title, ", %.0f %s", count, what);
}

static void print_title(FILE *out, const json_t *app)
{
    AUTO_BUF struct buf title = {0};
    double runs = json_get_figure(app, "runs");
    buf_printf(&title, "Application %s: %s run%s", text_or(app, "app", "-"),
               show_fixed(runs, 0).text, plural(runs));
    add_note(&title, json_get_figure(app, "running"), "running");
    add_note(&title, json_get_figure(app, "lost"), "lost (not counted)");
    add_note(&title, nested_figure(app, "nested", "runs"), "within other jobs (not counted)");
    print_line(out, "%s", title.data);
}

void report_app(FILE *out, json_t *given)
{
    AUTO_JSON json_t *app = json_copy(given);
    if (app_sums_note(given)) {
        AUTO_BUF struct buf runs = {0};
        add_run_count(&runs, given);
        print_line(out, "Application %s: %s", text_or(app, "app", "-"), runs.data);
        print_wrapped(out, "", app_sums_note(given));
        json_object_update(app, json_object_get(given, app_sums_member(given)));
        json_object_del(app, "reason");
    } else {
        print_title(out, app);
    }
    print_sums(out, app);

    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, "OVER ITS RUNS\t>MEAN\t>STD DEV\t>LEAST\t>MOST");
    add_spreads(&table, json_object_get(app, "spread"), NULL);
    print_section(out, &table);
    report_figures(out, app);
}
