/* coretally events list|show|eval */
#include "cli/commands/args.h"
#include "cli/commands/commands.h"
#include "cli/commands/events_report.h"
#include "cli/output/print.h"
#include "lib/text/text_table.h"

static void print_rows(const json_t *rows, const char *headings, const char *key)
{
    if (!json_array_size(rows))
        return;
    AUTO_TABLE struct table table = {0};
    table_columns(&table, headings);
    size_t index;
    const json_t *row;
    json_array_foreach (rows, index, row) {
        const char *reason = json_get_text(row, "reason"), *text = json_get_text(row, key);
        table_cell(&table, json_get_text(row, "name"));
        if (reason && (!text || streq(key, "formula") || !json_get_text(row, "source")))
            table_cellf(&table, "(%s)", reason);
        else
            table_cellf(&table, "%s%s", text ? text : "-", reason ? " (no code here)" : "");
    }
    table_print(&table, stdout);
    putchar('\n');
}

static void print_list(const json_t *report)
{
    const json_t *groups = json_object_get(report, "groups"),
                 *events = json_object_get(report, "events"),
                 *metrics = json_object_get(report, "metrics");
    print_rows(groups, "GROUP\tDESCRIPTION", "description");
    print_rows(events, "EVENT\tDESCRIPTION", "description");
    print_rows(metrics, "METRIC\tFORMULA", "formula");
    if (!json_array_size(groups) && !json_array_size(events) && !json_array_size(metrics))
        puts("No name holds that text.");
    const char *pmu = json_get_text(report, "pmu");
    print_line(stdout, "PMU: %s. `coretally events show NAME` gives a formula and its codes.",
               pmu ? pmu : "unknown");
}

static void print_natives(const json_t *events)
{
    AUTO_TABLE struct table table = {0};
    table_columns(&table, "NATIVE EVENT\t>TYPE\tCONFIG\tCONFIG1");
    size_t index;
    const json_t *event;
    json_array_foreach (events, index, event) {
        table_cell(&table, json_get_text(event, "name"));
        if (json_get_text(event, "config"))
            table_cellf(&table, "%.0f", json_get_figure(event, "type"));
        else
            table_cell(&table, NULL);
        table_cell(&table, json_get_text(event, "config"));
        table_cell(&table, json_get_text(event, "config1"));
    }
    if (json_array_size(events))
        table_print(&table, stdout);
}

static void print_shown(const json_t *report)
{
    static const char *const fields[][2] = {
        {"name", "Name:     "}, {"description", "Counts:   "}, {"formula", "Formula:  "},
        {"note", "Note:     "}, {"source", "From:     "},      {"reason", "Not here: "}};
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        if (json_get_text(report, fields[i][0]))
            print_wrapped(stdout, fields[i][1], json_get_text(report, fields[i][0]));
    if (json_array_size(json_object_get(report, "events")))
        putchar('\n');
    print_rows(json_object_get(report, "members"), "EVENT\tFORMULA", "formula");
    print_rows(json_object_get(report, "metrics"), "METRIC\tFORMULA", "formula");
    print_natives(json_object_get(report, "events"));
}

static void print_value(const json_t *report)
{
    double value = json_get_figure(report, "value");
    const char *name = json_get_text(report, "name"), *formula = json_get_text(report, "formula");
    if (!isnan(value)) {
        print_line(stdout, "%s = %s = %.15g", name, formula, value);
        return;
    }
    print_line(stdout, "%s = %s = null", name, formula);
    size_t index;
    const json_t *missing;
    json_array_foreach (json_object_get(report, "missing"), index, missing)
        print_line(stdout, "No count was given for %s.", json_string_value(missing));
    if (json_get_text(report, "reason"))
        print_line(stdout, "%s.", json_get_text(report, "reason"));
}

static int run_action(struct catalog *catalog, const struct args *args, bool all)
{
    const char *action = args->operands[0], *name = args->operands[1];
    AUTO_JSON json_t *report = NULL;
    struct error error;
    int result = 0;
    if (streq(action, "list"))
        report = events_list(catalog, name, all);
    else if (streq(action, "show"))
        result = events_show(catalog, name, &report, &error);
    else
        result = events_eval(catalog, name, args->operands + 2, &report, &error);

    const struct texts *problems = &catalog->definitions.problems;
    for (size_t i = 0; i < problems->count; i++)
        if (result == 0 || !strstr(error.text, problems->items[i]))
            complain("%s", problems->items[i]);
    if (result < 0)
        return complain("%s", error.text);
    if (args->json)
        print_json(stdout, report);
    else
        (streq(action, "list")   ? print_list
         : streq(action, "show") ? print_shown
                                 : print_value)(report);
    return EXIT_SUCCESS;
}

static int check_operands(const struct args *args)
{
    const char *action = args->operands[0];
    if (!streq(action, "list") && !streq(action, "show") && !streq(action, "eval"))
        return usage_error("\"%s\" is none of list, show and eval", action);
    if (!streq(action, "list") && args->n_operands < 2)
        return usage_error("%s needs the name of an event", action);
    if (!streq(action, "eval") && args->n_operands > 2)
        return usage_error("%s takes one name", action);
    return EXIT_SUCCESS;
}

int cmd_events(int argc, char **argv)
{
    const char *pmu = NULL, *group_dir = DEFAULT_GROUP_DIR;
    struct words files = {0};
    bool all = false;
    const struct flag flags[] = {
        {"pmu", "PMU", "another CPU, by libpfm4's name: skx, knl, power8, ...", .text = &pmu},
        {"definitions", "FILE", "a PAPI CSV file, a vendor's JSON file or a folder; repeatable",
         .words = &files},
        {"group-dir", "DIR", "the site's groups (" DEFAULT_GROUP_DIR ")", .text = &group_dir},
        {"all", NULL, "list libpfm4's native events too", .set = &all},
        {0}};
    const struct usage usage = {
        "events list [TEXT]\nevents show NAME\nevents eval NAME EVENT=COUNT...",
        "Lists the events, groups and metrics that this CPU or another has, shows the formula and "
        "codes of one, or computes it from counts. Needs no daemon.",
        flags, .least = 1, .most = ANY_NUMBER};
    struct args args;
    bool parsed = args_parse(argc, argv, &usage, &args);
    AUTO_BUF struct buf definitions = {0};
    for (size_t i = 0; i < files.count; i++)
        buf_printf(&definitions, "%s,", files.items[i]);
    free(files.items);
    int status = parsed ? check_operands(&args) : args.status;
    if (!parsed || status != EXIT_SUCCESS)
        return status;

    AUTO_CLOSE int sys_fd = open("/sys", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int proc_fd = open("/proc", O_PATH | O_CLOEXEC);
    struct event_options options = {sys_fd, proc_fd, definitions.data, group_dir};
    AUTO(catalog_free) struct catalog *catalog = NULL;
    struct error error;
    if (catalog_open(&options, pmu, &catalog, &error) < 0)
        return complain("%s", error.text);
    return run_action(catalog, &args, all);
}
