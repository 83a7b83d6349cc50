#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "cli/output/print.h"
#include "lib/text/answer.h"
#include "lib/text/coverage.h"
#include "lib/text/report.h"
#include "lib/util/alloc.h"

#define USUAL_LIMIT 50
#define PAGE_RUNS 1000
#define JSON_OPENING "{\n  \"jobs\": ["
#define SHOWN_FIELDS                                                                               \
    "id,run,name,user,uid,app,core_hours,state,outcome,exit_code,start,runtime_s,cpu_count,nodes," \
    "merged_nodes,"                                                                                \
    "limits,covered,metrics,energy_total_j,findings"
#define HEADINGS                                                                                   \
    "JOB\tNAME\tUSER\tAPP\tSTATE\tSTART\t>RUNTIME\t>CPUS\t>CORE-HOURS\t>CPU "                      \
    "USE\t>IPC\t>ENERGY\tFINDINGS"

static void add_findings(struct table *table, const json_t *run)
{
    AUTO_BUF struct buf codes = {0};
    size_t i;
    json_t *finding;
    json_array_foreach (json_object_get(run, "findings"), i, finding)
        buf_printf(&codes, "%s%s", i ? "," : "", text_or(finding, "code", "?"));
    table_cell(table, buf_text(&codes));
}

static void add_row(struct table *table, const json_t *run)
{
    if (json_get_figure(run, "run") > 1)
        table_cellf(table, "%s (run %s)", text_or(run, "id", "-"), show_member(run, "run").text);
    else
        table_cell(table, json_get_text(run, "id"));
    table_cell(table, json_get_text(run, "name"));
    add_owner_cell(table, run);
    table_cell(table, json_get_text(run, "app"));
    add_state_cell(table, run);
    table_cellf(table, "%.16s", show_time(json_get_text(run, "start")).text);
    table_cell(table, show_duration(json_get_figure(run, "runtime_s")).text);
    table_cell(table, show_member(run, "cpu_count").text);
    table_cell(table, show_hours(json_get_figure(run, "core_hours")).text);
    table_cell(table, show_percent(nested_figure(run, "metrics", "cpu_utilization")).text);
    table_cell(table, show_fixed(nested_figure(run, "metrics", "ipc"), 2).text);
    add_energy_cell(table, run, "energy_total_j");
    add_findings(table, run);
}

static void end_table(struct table *table, size_t runs, const json_t *page, bool filtered)
{
    table_drop_if_missing(table, "NAME");
    table_drop_if_missing(table, "IPC");
    table_drop_if_missing(table, "ENERGY");
    if (runs)
        table_print(table, stdout);
    else
        puts(filtered ? "No runs match." : "No runs to show. 'coretally run -- CMD' makes one.");
    fflush(stdout);
    if (json_get_text(page, "next"))
        print_line(stderr, "There are more: add --all, --count, or --after %s",
                   json_get_text(page, "next"));
}

/* These two write, piece by piece, what print_json() would for one long page. */
static void add_json(const json_t *run, size_t runs)
{
    AUTO_FREE char *text = printable_json(run, JSON_PRINTED);
    fputs(runs ? "," : JSON_OPENING, stdout);
    for (char *rest = text; rest;) {
        fputs("\n    ", stdout);
        fputs(strsep(&rest, "\n"), stdout);
    }
}

static void end_json(json_t *page, size_t runs)
{
    json_object_del(page, "jobs");
    AUTO_FREE char *rest = printable_json(page, JSON_PRINTED);
    printf("%s],%s\n", runs ? "\n  " : JSON_OPENING, rest + 1);
}

/* Keeps one page at a time, since a run takes some kilobytes as JSON values. */
static int list_runs(const struct args *args, const struct query *query, bool filtered)
{
    AUTO_TABLE struct table table = {.cell_limit = isatty(STDOUT_FILENO) ? 32 : 0};
    table_columns(&table, HEADINGS);
    AUTO_JSON json_t *page = NULL;
    const char *next = query->after;
    size_t runs = 0, i;
    do {
        AUTO_FREE char *after = xstrdup(next);
        json_decref(TAKE(page));
        struct error error;
        if (client_get_list(args->socket, query->path, "jobs", MIN(query->limit - runs, PAGE_RUNS),
                            after, &page, &error) < 0)
            return complain("%s", error.text);
        json_t *run;
        json_array_foreach (json_object_get(page, "jobs"), i, run) {
            if (args->json)
                add_json(run, runs);
            else
                add_row(&table, run);
            runs++;
        }
        next = json_get_text(page, "next");
    } while (next && runs < query->limit && !json_get_text(page, "warning"));

    if (args->json)
        end_json(page, runs);
    else
        end_table(&table, runs, page, filtered);
    return query_judge(page);
}

int cmd_jobs(int argc, char **argv)
{
    const char *app = NULL, *user = NULL, *uid = NULL, *state = NULL, *since = NULL, *until = NULL;
    const char *limit = NULL, *fields = NULL;
    const char *search = NULL, *sort = NULL, *account = NULL, *partition = NULL, *host = NULL;
    const char *outcome = NULL;
    bool all = false, reverse = false, counting = false;
    struct query query = {0};
    enum { FILTERS = 13 };
    const struct flag flags[] = {
        {"search", "WORDS", "with each word in their id, name, application or user",
         .text = &search, .letter = 's'},
        {"app", "NAME", "of that application", .text = &app},
        {"user", "NAME", "of that user", .text = &user},
        UID_FLAG(uid),
        {"account", "NAME", "charged to that account", .text = &account},
        {"partition", "NAME", "in that partition", .text = &partition},
        {"host", "NAME", "that ran on that node", .text = &host},
        {"state", "STATE", "running, finished or lost", .text = &state},
        {"outcome", "OUTCOME", "such as completed, failed, timeout or out_of_memory",
         .text = &outcome},
        SINCE_FLAG(since),
        UNTIL_FLAG(until),
        {"sort", "KEY",
         "start, runtime, cpus, core_hours, cpu_use, memory, energy, id, name, app or user",
         .text = &sort},
        REVERSE_FLAG(reverse),
        COUNT_FLAG(counting),
        {"limit", "N", "at most so many (default: 50; with --csv, all)", .text = &limit,
         .letter = 'n'},
        {"all", NULL, "however many there are", .set = &all},
        {"after", "CURSOR", "go on from where an earlier list stopped", .text = &query.after},
        {"fields", "LIST", "with --csv or --json, only these: id,app,metrics.ipc", .text = &fields},
        CSV_FLAG(query.csv),
        {0},
    };
    const struct usage usage = {
        "jobs [FLAG...]",
        "Lists runs, newest first. Other orders have the largest first, or go from A to Z.", flags};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    int64_t count = all || query.csv ? INT32_MAX : USUAL_LIMIT;
    if (!args_integer("limit", limit, 1, INT32_MAX, &count))
        return EXIT_USAGE;
    bool table = !query.csv && !args.json;
    if (fields && table)
        return usage_error("--fields needs --csv or --json");
    AUTO_BUF struct buf path = {0};
    buf_puts(&path, "/v1/jobs");
    query_add_flags(&path, flags, FILTERS);
    if (counting)
        return query_count(&args, &path);
    bool filtered = strchr(path.data, '?');
    url_add_parameter(&path, "fields", table ? SHOWN_FIELDS : fields);
    query.path = path.data;
    query.limit = (size_t)count;
    return query.csv ? query_run(&args, &query) : list_runs(&args, &query, filtered);
}
