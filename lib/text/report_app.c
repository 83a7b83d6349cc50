#include "lib/text/answer.h"
#include "lib/text/coverage.h"
#include "lib/text/lines.h"
#include "lib/text/report.h"

/* A member such as "metrics" is not a spread itself, but an object of spreads. */
static void add_spreads(struct table *table, json_t *spreads, const char *group)
{
    static const char *const columns[] = {"mean", "stddev", "min", "max"};
    const char *name;
    json_t *spread;
    json_object_foreach (spreads, name, spread) {
        if (!json_is_number(json_object_get(spread, "mean"))) {
            add_spreads(table, spread, name);
        } else if (json_get_figure(spread, "runs") > 1) {
            bool named = group && !streq(group, "metrics");
            table_cellf(table, "%s%s%s", named ? group : "", named ? "." : "", name);
            for (size_t i = 0; i < ARRAY_LEN(columns); i++)
                table_cell(table, show_number(json_get_figure(spread, columns[i])).text);
        }
    }
}

static void add_note(struct buf *title, double count, const char *what)
{
    if (count > 0)
        buf_printf(title, ", %.0f %s", count, what);
}

void report_app(FILE *out, json_t *app)
{
    AUTO_BUF struct buf title = {0};
    double runs = json_get_figure(app, "runs");
    buf_printf(&title, "Application %s: %s run%s", text_or(app, "app", "-"),
               show_fixed(runs, 0).text, plural(runs));
    add_note(&title, json_get_figure(app, "running"), "running");
    add_note(&title, json_get_figure(app, "lost"), "lost (not counted)");
    add_note(&title, nested_figure(app, "nested", "runs"), "within other jobs (not counted)");
    print_line(out, "%s", title.data);
    AUTO_BUF struct buf cpu_time = {0}, energy = {0};
    add_total(&cpu_time, show_duration(json_get_figure(app, "cpu_s")), app, "cpu_s");
    add_total(&energy, show_unit(json_get_figure(app, "energy_total_j"), "J"), app,
              "energy_total_j");
    fprintf(out, "\n  Started   from %s to %s\n  Runtime   %s in all\n  CPU time  %s in all",
            show_time(json_get_text(app, "first_start")).text,
            show_time(json_get_text(app, "last_start")).text,
            show_duration(json_get_figure(app, "runtime_s")).text, cpu_time.data);
    double utilization = nested_figure(app, "metrics", "cpu_utilization");
    if (!isnan(utilization))
        fprintf(out, ", %s of what it was given", show_percent(utilization).text);
    fputc('\n', out);
    if (!isnan(json_get_figure(app, "energy_total_j")))
        fprintf(out, "  Energy    %s in all\n", energy.data);

    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, "OVER ITS RUNS\t>MEAN\t>STD DEV\t>LEAST\t>MOST");
    add_spreads(&table, json_object_get(app, "spread"), NULL);
    print_section(out, &table);
    report_figures(out, app);
}
