/* `coretally apps` and `coretally app`. */
#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "cli/output/print.h"
#include "lib/text/answer.h"
#include "lib/text/coverage.h"
#include "lib/text/report.h"

#define SHOWN_FIELDS                                                                               \
    "app,runs,running,runtime_s,cpu_s,metrics,energy_total_j,last_start,covered,"                  \
    "runs_lacking_nodes,runs_over_limits"

static void show_apps(json_t *answer)
{
    json_t *apps = json_object_get(answer, "apps"), *app;
    if (!json_array_size(apps)) {
        puts("No applications to show. 'coretally run -- CMD' makes a run of one.");
        return;
    }
    AUTO_TABLE struct table table = {.cell_limit = isatty(STDOUT_FILENO) ? 32 : 0};
    table_columns(&table,
                  "APP\t>RUNS\t>RUNNING\t>RUNTIME\t>CPU TIME\t>CPU USE\t>IPC\t>ENERGY\tLAST START");
    size_t i;
    json_array_foreach (apps, i, app) {
        table_cell(&table, json_get_text(app, "app"));
        table_cell(&table, show_member(app, "runs").text);
        table_cell(&table, show_member(app, "running").text);
        table_cell(&table, show_duration(json_get_figure(app, "runtime_s")).text);
        add_cpu_time_cell(&table, app);
        table_cell(&table, show_percent(nested_figure(app, "metrics", "cpu_utilization")).text);
        table_cell(&table, show_fixed(nested_figure(app, "metrics", "ipc"), 2).text);
        add_energy_cell(&table, app);
        table_cellf(&table, "%.16s", show_time(json_get_text(app, "last_start")).text);
    }
    table_print(&table, stdout);
}

static void show_app(json_t *app)
{
    report_app(stdout, app);
}

static int ask(int argc, char **argv, struct usage usage, struct query query)
{
    const char *uid = NULL, *since = NULL, *until = NULL;
    enum { FILTERS = 3 };
    const struct flag flags[] = {
        UID_FLAG(uid), SINCE_FLAG(since), UNTIL_FLAG(until), CSV_FLAG(query.csv), {0}};
    usage.flags = flags;
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    AUTO_BUF struct buf path = {0};
    buf_puts(&path, "/v1/apps");
    if (args.n_operands)
        url_add_path(&path, "/", args.operands[0], "");
    query_add_flags(&path, flags, FILTERS);
    if (query.rows && !query.csv && !args.json)
        url_add_parameter(&path, "fields", SHOWN_FIELDS);
    query.path = path.data;
    return query_run(&args, &query);
}

int cmd_apps(int argc, char **argv)
{
    const struct usage usage = {"apps [FLAG...]",
                                "Lists applications, with the sums of their runs."};
    return ask(argc, argv, usage,
               (struct query){.show = show_apps, .rows = "apps", .limit = SIZE_MAX});
}

int cmd_app(int argc, char **argv)
{
    const struct usage usage = {
        "app NAME [FLAG...]",
        "Shows the sums of an application's runs, their ratios, and how the runs differ.",
        .least = 1, .most = 1};
    return ask(argc, argv, usage, (struct query){.show = show_app});
}
