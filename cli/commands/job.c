#include "cli/commands/commands.h"
#include "cli/commands/job_nodes.h"
#include "cli/commands/query.h"
#include "cli/output/html.h"
#include "cli/output/print.h"
#include "lib/text/answer.h"
#include "lib/text/coverage.h"
#include "lib/text/report.h"

static void show_job(json_t *run)
{
    report_run(stdout, run);
}

/* Finishes a table of CPUs or of points in time, whose first columns `add_label` fills. */
static void print_parts(struct table *table, const json_t *answer, json_t *rows,
                        void (*add_label)(struct table *, const json_t *, const json_t *row))
{
    if (!json_array_size(rows)) {
        print_line(stdout, "Nothing to show: %s.", text_or(answer, "reason", "not measured"));
        return;
    }
    AUTO_JSON json_t *metrics = measured_names(rows, "metrics");
    AUTO_JSON json_t *events = measured_names(rows, "counters");
    AUTO_JSON json_t *domains = measured_names(rows, "power_w");
    json_object_del(metrics, "cpu_utilization");
    json_object_del(metrics, "energy_delay_js"); /* which says something only of a whole run */
    table_columns(table, ">CPU TIME\t>CPU USE");
    add_named_columns(table, metrics);
    add_named_columns(table, domains);
    add_named_columns(table, events);
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        add_label(table, answer, row);
        table_cell(table, show_duration(json_get_figure(row, "cpu_s")).text);
        table_cell(table, show_percent(nested_figure(row, "metrics", "cpu_utilization")).text);
        add_metric_cells(table, metrics, json_object_get(row, "metrics"));
        add_unit_cells(table, domains, json_object_get(row, "power_w"), "W");
        add_unit_cells(table, events, json_object_get(row, "counters"), "");
    }
    table_print(table, stdout);
    print_limits(stdout, answer);
}

static void label_cpu(struct table *table, const json_t *answer, const json_t *cpu)
{
    if (!json_get_text(answer, "host"))
        table_cell(table, json_get_text(cpu, "host"));
    table_cell(table, show_member(cpu, "cpu").text);
    table_cell(table, show_member(cpu, "core").text);
    table_cell(table, show_member(cpu, "numa").text);
}

static void show_cpus(json_t *answer)
{
    AUTO_TABLE struct table table = {0};
    if (!json_get_text(answer, "host"))
        table_columns(&table, "NODE");
    table_columns(&table, ">CPU\t>CORE\t>NUMA");
    print_parts(&table, answer, json_object_get(answer, "cpus"), label_cpu);
}

static const struct {
    const char *member, *heading;
    struct shown (*show)(double value);
} usage_columns[] = {
    {"memory_bytes", ">MEMORY", show_bytes},       {"read_bytes", ">READ", show_bytes},
    {"write_bytes", ">WRITTEN", show_bytes},       {"io_wait_s", ">I/O WAIT", show_duration},
    {"gpu_utilization", ">GPU USE", show_percent},
};

static void label_point(struct table *table, const json_t *answer, const json_t *point)
{
    const char *time = json_get_text(point, "time");
    const char *fraction = time && json_get_figure(answer, "step_s") < 1 ? strchr(time, '.') : NULL;
    table_cellf(table, "%s%.4s", show_time(time).text, fraction ? fraction : "");
    table_cell(table, show_duration(json_get_figure(point, "span_s")).text);
    for (size_t i = 0; i < ARRAY_LEN(usage_columns); i++)
        if (json_object_get(json_object_get(answer, "shown"), usage_columns[i].member))
            table_cell(table,
                       usage_columns[i].show(json_get_figure(point, usage_columns[i].member)).text);
}

static void show_series(json_t *answer)
{
    AUTO_TABLE struct table table = {0};
    table_columns(&table, "UNTIL\t>SPAN");
    json_t *points = json_object_get(answer, "points");
    /* label_point() learns from the answer which columns some point has a figure for. */
    json_t *shown = json_object();
    json_object_set_new(answer, "shown", shown);
    for (size_t i = 0; i < ARRAY_LEN(usage_columns); i++) {
        size_t at = 0;
        while (at < json_array_size(points) &&
               isnan(json_get_figure(json_array_get(points, at), usage_columns[i].member)))
            at++;
        if (at == json_array_size(points))
            continue;
        json_object_set_new(shown, usage_columns[i].member, json_true());
        table_columns(&table, usage_columns[i].heading);
    }
    print_parts(&table, answer, points, label_point);
    if (json_array_size(points) && json_get_text(answer, "reason"))
        print_wrapped(stdout, "Note: ", json_get_text(answer, "reason"));
}

struct job_flags {
    const char *run, *uid, *host, *cluster, *step, *html;
    bool cpus, series, csv;
    struct nodes_flags nodes;
};

static int write_html(const struct args *args, json_t *job, const char *file)
{
    AUTO_BUF struct buf name = {0};
    url_add_path(&name, "job-", args->operands[0], ".html");
    const char *path = *file ? file : isatty(STDOUT_FILENO) ? name.data : "-";
    struct error error;
    if (html_write_report(args->socket, job, path, &error) < 0)
        return complain("%s", error.text);
    if (!streq(path, "-"))
        print_line(stderr, "Wrote %s", path);
    return 0;
}

static int show_as_html(const struct args *args, const char *path, const char *file)
{
    struct error error;
    AUTO_JSON json_t *job = NULL;
    if (client_get(args->socket, path, &job, &error) < 0)
        return complain("%s", error.text);
    return write_html(args, job, file);
}

static int show_across_nodes(const struct args *args, const char *path,
                             const struct job_flags *given)
{
    AUTO_JSON json_t *job = NULL;
    int status = job_from_nodes(path, &given->nodes, &job);
    if (!job)
        return status;
    if (given->html) {
        job_print_left_out(stderr, job);
        return write_html(args, job, given->html) ? EXIT_FAILURE : status;
    }
    if (args->json) {
        print_json(stdout, job);
    } else {
        report_run(stdout, job);
        job_print_left_out(stdout, job);
    }
    return status;
}

static const char *find_conflict(const struct job_flags *given)
{
    const struct nodes_flags *nodes = &given->nodes;
    if (given->cpus + given->series + (given->html || nodes->nodes) > 1)
        return "--cpus and --series go with neither each other, --html nor --nodes";
    if (given->step && !given->series)
        return "--step needs --series";
    if (!nodes->nodes && (nodes->token_file || nodes->cacert || nodes->timeout))
        return "--token-file, --cacert and --timeout need --nodes";
    if (nodes->nodes && (given->run || given->host))
        return "--nodes takes the latest run, since each node numbers its own; drop --run and "
               "--host";
    return given->csv && (given->html || nodes->nodes) ? "--html and --nodes have no CSV" : NULL;
}

int cmd_job(int argc, char **argv)
{
    struct job_flags given = {0};
    enum { PARAMETERS = 5 };
    const struct flag flags[] = {
        RUN_FLAG(given.run),
        UID_FLAG(given.uid),
        HOST_FLAG(given.host),
        CLUSTER_FLAG(given.cluster),
        {"step", "DURATION", "of the series, such as 10s", .text = &given.step},
        {"series", NULL, "its figures over time", .set = &given.series},
        {"cpus", NULL, "its figures on each CPU", .set = &given.cpus},
        CSV_FLAG(given.csv),
        {"html", "[FILE]", "write one page with charts (default: job-ID.html, or into a pipe)",
         .text = &given.html, .implied = ""},
        NODES_FLAGS(given.nodes),
        {0},
    };
    const struct usage usage = {
        "job ID [FLAG...]",
        "Shows a job's latest run: what slowed it down, then its figures. With --nodes, shows\n"
        "it as one job across those nodes; the status is 1 if any did not answer.\n"
        "ID may be as in 4711, 100_4, 100+1 or 123[4]; an array's own id shows all its tasks.",
        flags, .least = 1, .most = 1};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    const char *conflict = find_conflict(&given);
    if (args.json && given.html)
        conflict = "choose one of --html and --json";
    if (conflict)
        return usage_error("%s", conflict);

    AUTO_BUF struct buf path = {0};
    url_add_path(&path, "/v1/jobs/", args.operands[0],
                 given.cpus     ? "/cpus"
                 : given.series ? "/series"
                                : "");
    query_add_flags(&path, flags, PARAMETERS);
    if (given.nodes.nodes)
        return show_across_nodes(&args, path.data, &given);
    if (given.html)
        return show_as_html(&args, path.data, given.html);
    struct query query = {path.data,
                          given.cpus     ? show_cpus
                          : given.series ? show_series
                                         : show_job,
                          given.csv};
    return query_run(&args, &query);
}
