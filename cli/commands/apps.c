/* `coretally apps` and `coretally app`. */
#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "cli/output/print.h"
#include "lib/text/answer.h"
#include "lib/text/coverage.h"
#include "lib/text/report.h"

#define SHOWN_FIELDS                                                                               \
    "app,runs,running,lost,nested,lost_sums,core_hours,cpu_s,metrics,energy_total_j,last_start,"   \
    "covered,runs_lacking_nodes,runs_over_limits"

static void add_app(struct table *table, const json_t *app)
{
    const json_t *sums = app_sums(app);
    AUTO_BUF struct buf runs = {0};
    add_run_count(&runs, app);
    table_cell(table, text_or(app, "app", "(no application)"));
    table_cell(table, runs.data);
    table_cell(table, show_member(app, "running").text);
    add_total_cell(table, show_hours(json_get_figure(sums, "core_hours")), sums, "core_hours");
    add_total_cell(table, show_hours(json_get_figure(sums, "cpu_s") / 3600), sums, "cpu_s");
    table_cell(table, show_percent(nested_figure(app, "metrics", "cpu_utilization")).text);
    table_cell(table, show_fixed(nested_figure(app, "metrics", "ipc"), 2).text);
    add_energy_cell(table, sums, "energy_total_j");
    table_cellf(table, "%.16s", show_time(json_get_text(app, "last_start")).text);
}

static void show_apps(json_t *answer)
{
    json_t *apps = json_object_get(answer, "apps"), *app;
    if (!json_array_size(apps)) {
        puts("No applications to show. 'coretally run -- CMD' makes a run of one.");
        return;
    }
    AUTO_TABLE struct table table = {.cell_limit = isatty(STDOUT_FILENO) ? 32 : 0};
    table_columns(&table,
                  "APP\t>RUNS\t>RUNNING\t>CORE-HOURS\t>USED\t>CPU USE\t>IPC\t>ENERGY\tLAST START");
    size_t i;
    json_array_foreach (apps, i, app)
        add_app(&table, app);
    table_print(&table, stdout);
}

int cmd_apps(int argc, char **argv)
{
    const char *search = NULL, *uid = NULL, *since = NULL, *until = NULL, *sort = NULL;
    const char *limit = NULL;
    bool reverse = false, counting = false;
    struct query query = {.show = show_apps, .rows = "apps"};
    enum { FILTERS = 6 };
    const struct flag flags[] = {
        {"search", "WORDS", "with each word in their name", .text = &search, .letter = 's'},
        UID_FLAG(uid),
        SINCE_FLAG(since),
        UNTIL_FLAG(until),
        {"sort", "KEY", "core_hours, energy, runs, runtime, cpu_use, last_start or app",
         .text = &sort},
        REVERSE_FLAG(reverse),
        COUNT_FLAG(counting),
        {"limit", "N", "at most so many", .text = &limit, .letter = 'n'},
        CSV_FLAG(query.csv),
        {0},
    };
    const struct usage usage = {"apps [FLAG...]",
                                "Lists applications with the sums of their runs, the most "
                                "core-hours first.\nCSV and JSON go by name unless you sort them.",
                                flags};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    int64_t count = INT32_MAX;
    if (!args_integer("limit", limit, 1, INT32_MAX, &count))
        return EXIT_USAGE;
    bool table = !query.csv && !args.json;
    if (table && !sort)
        sort = "core_hours";
    AUTO_BUF struct buf path = {0};
    buf_puts(&path, "/v1/apps");
    query_add_flags(&path, flags, FILTERS);
    if (counting)
        return query_count(&args, &path);
    url_add_parameter(&path, "fields", table ? SHOWN_FIELDS : NULL);
    query.path = path.data;
    query.limit = (size_t)count;
    return query_run(&args, &query);
}

static void show_app(json_t *app)
{
    report_app(stdout, app);
}

int cmd_app(int argc, char **argv)
{
    const char *uid = NULL, *since = NULL, *until = NULL;
    struct query query = {.show = show_app};
    enum { FILTERS = 3 };
    const struct flag flags[] = {
        UID_FLAG(uid), SINCE_FLAG(since), UNTIL_FLAG(until), CSV_FLAG(query.csv), {0}};
    const struct usage usage = {
        "app NAME [FLAG...]",
        "Shows the sums of an application's runs, their ratios, and how the runs differ.", flags,
        .least = 1, .most = 1};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    AUTO_BUF struct buf path = {0};
    url_add_path(&path, "/v1/apps/", args.operands[0], "");
    query_add_flags(&path, flags, FILTERS);
    query.path = path.data;
    return query_run(&args, &query);
}
