#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "lib/text/answer.h"
#include "lib/text/text_table.h"

static void add_sources(struct table *table, json_t *status, const char *label, bool available)
{
    AUTO_BUF struct buf names = {0};
    size_t i;
    json_t *source;
    json_array_foreach (json_object_get(status, "sources"), i, source)
        if (json_is_true(json_object_get(source, "available")) == available)
            buf_printf(&names, "%s%s", names.length ? ", " : "", text_or(source, "name", "?"));
    if (!names.length)
        return;
    table_cell(table, label);
    table_cellf(table, "%s%s", names.data, available ? "" : " ('coretally doctor' says why)");
}

static void add_storage(struct table *table, json_t *storage)
{
    table_cell(table, "Database");
    if (json_is_true(json_object_get(storage, "failing")))
        table_cellf(table, "FAILING: %s", text_or(storage, "reason", "no reason given"));
    else if (json_get_text(storage, "reason"))
        table_cellf(table, "%s; %s", show_bytes(json_get_figure(storage, "database_bytes")).text,
                    json_get_text(storage, "reason"));
    else
        table_cell(table, show_bytes(json_get_figure(storage, "database_bytes")).text);
    table_cell(table, "  every sample since");
    table_cell(table, show_time(json_get_text(storage, "oldest_full_resolution")).text);
    table_cell(table, "  every minute since");
    table_cell(table, show_time(json_get_text(storage, "oldest_minute")).text);
}

static void show_status(json_t *status)
{
    AUTO_TABLE struct table table = {0};
    table_columns(&table, "\t");
    table_cell(&table, "Daemon");
    table_cellf(&table, "coretallyd %s on %s, up since %s", text_or(status, "version", "-"),
                text_or(status, "host", "-"), show_time(json_get_text(status, "started")).text);
    if (streq(json_get_text(status, "role"), "site")) {
        table_cell(&table, "Role");
        table_cell(&table, "site: it keeps the nodes' runs, and measures none itself");
        add_storage(&table, json_object_get(status, "storage"));
        table_print(&table, stdout);
        return;
    }
    table_cell(&table, "Sampling");
    table_cellf(&table, "%s CPU%s every %s, %s sample%s so far", show_member(status, "cpus").text,
                plural(json_get_figure(status, "cpus")),
                show_duration(json_get_figure(status, "interval_s")).text,
                show_member(status, "samples").text, plural(json_get_figure(status, "samples")));
    if (json_is_true(json_object_get(status, "paused"))) {
        const char *until = json_get_text(status, "paused_until");
        table_cell(&table, "Paused");
        table_cellf(&table, "hardware counters are off until %s",
                    until ? show_time(until).text : "the job that asked for that ends");
    }
    const json_t *profilers = json_object_get(status, "profilers");
    if (json_get_text(profilers, "freed_cpus")) {
        table_cell(&table, "Profilers");
        table_cellf(&table, "have had the hardware counters of CPUs %s since %s",
                    json_get_text(profilers, "freed_cpus"),
                    show_time(json_get_text(profilers, "since")).text);
    }
    table_cell(&table, "Jobs");
    table_cellf(&table, "%s running; attribution: %s", show_member(status, "jobs_running").text,
                text_or(status, "attribution", "-"));
    add_sources(&table, status, "Available", true);
    add_sources(&table, status, "Not available", false);
    table_cell(&table, "Own cost");
    table_cellf(&table, "%s of CPU time a sample, %s of memory",
                show_duration(nested_figure(status, "cost", "cpu_us_per_sample") / 1e6).text,
                show_bytes(nested_figure(status, "cost", "memory_bytes")).text);
    AUTO_FREE char *losses = describe_losses(status);
    table_cell(&table, "Losses");
    table_cell(&table, *losses ? losses : "none");
    add_storage(&table, json_object_get(status, "storage"));
    table_print(&table, stdout);
}

int cmd_status(int argc, char **argv)
{
    const struct usage usage = {"status", "Shows what the daemon measures, and what that costs."};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    return query_run(&args, &(struct query){"/v1/status", show_status});
}
