#include <stdarg.h>

#include "lib/text/answer.h"
#include "lib/text/coverage.h"
#include "lib/text/report_parts.h"
#include "lib/util/alloc.h"

void add_fact(struct table *table, const char *label, struct buf *text)
{
    if (text->length) {
        table_cell(table, label);
        table_cell(table, text->data);
    }
    buf_clear(text);
}

/* Appends an item of a list, after a comma if it is not the first. */
PRINTF(2, 3) static void add_item(struct buf *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *item = xvasprintf(format, arguments);
    va_end(arguments);
    buf_printf(text, "%s%s", text->length ? ", " : "", item);
}

static void add_size(struct buf *text, const json_t *run, const char *key, const char *noun,
                     const char *after)
{
    double count = json_get_figure(run, key);
    if (!isnan(count))
        add_item(text, "%.0f %s%s%s", count, noun, plural(count), after);
}

static void add_description(struct table *table, const json_t *run)
{
    AUTO_BUF struct buf text = {0};
    buf_puts(&text, text_or(run, "app", ""));
    if (text.length && json_get_text(run, "executable"))
        buf_printf(&text, " (%s)", json_get_text(run, "executable"));
    add_fact(table, "Application", &text);
    table_cell(table, "User");
    add_owner_cell(table, run);
    add_tags(&text, json_object_get(run, "tags"));
    add_fact(table, "Tags", &text);
    buf_puts(&text, text_or(run, "within", ""));
    add_fact(table, "Within job", &text);
    if (json_get_figure(run, "claimed") > 0)
        buf_puts(&text, "by its owner, so it is in nobody else's sums");
    add_fact(table, "Described", &text);
}

static void add_scheduler_facts(struct table *table, const json_t *run)
{
    static const char *const names[][2] = {
        {"account", "account"}, {"partition", "partition"}, {"qos", "QOS"}, {"cluster", "cluster"}};
    AUTO_BUF struct buf text = {0};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (json_get_text(run, names[i][0]))
            add_item(&text, "%s %s", names[i][1], json_get_text(run, names[i][0]));
    add_fact(table, "Scheduler", &text);
    if (json_get_text(run, "array_job_id"))
        add_item(&text, "task %s of array %s", show_member(run, "array_task_id").text,
                 json_get_text(run, "array_job_id"));
    if (json_get_text(run, "het_job_id"))
        add_item(&text, "component %s of heterogeneous job %s",
                 show_member(run, "het_job_offset").text, json_get_text(run, "het_job_id"));
    add_fact(table, "Part of", &text);
}

static void add_size_and_time(struct table *table, const json_t *run)
{
    AUTO_BUF struct buf text = {0};
    if (!isnan(json_get_figure(run, "runtime_s")))
        add_item(&text, "%s", show_duration(json_get_figure(run, "runtime_s")).text);
    if (json_get_text(run, "start"))
        add_item(&text, "from %s", show_time(json_get_text(run, "start")).text);
    add_fact(table, "Runtime", &text);

    double nodes = json_get_figure(run, "nodes"), covered = json_get_figure(run, "merged_nodes");
    if (nodes > 1)
        add_size(&text, run, "nodes", "node", "");
    add_size(&text, run, "cpu_count", "CPU", "");
    if (nodes > 1 && !isnan(json_get_figure(run, "cpu_count"))) {
        if (covered > 1 && covered < nodes)
            buf_printf(&text, " on %.0f of them", covered);
        else
            buf_puts(&text, covered > 1 ? " in all" : " on this one");
    }
    if (json_get_text(run, "cpus"))
        buf_printf(&text, " (%s%s)", json_get_text(run, "cpus"), covered > 1 ? " on each" : "");
    add_size(&text, run, "ranks", "rank", "");
    add_size(&text, run, "threads", "thread", json_get_figure(run, "ranks") > 1 ? " each" : "");
    add_fact(table, "Size", &text);
}

void add_cpu_time_and_energy(struct table *table, const json_t *totals)
{
    AUTO_BUF struct buf text = {0};
    double cpu_s = json_get_figure(totals, "cpu_s");
    if (!isnan(cpu_s))
        add_total(&text, show_core_time(cpu_s), totals, "cpu_s");
    double utilization = nested_figure(totals, "metrics", "cpu_utilization");
    double active = ratio(cpu_s, json_get_figure(totals, "measured_s"));
    if (!isnan(utilization))
        add_item(&text, "%s of what it was given%s", show_percent(utilization).text,
                 json_get_figure(totals, "threads_per_core") > 1 ? " in hardware threads" : "");
    else if (isfinite(active))
        add_item(&text, "%.2f CPUs busy on average", active);
    add_fact(table, "CPU time", &text);
    if (!isnan(json_get_figure(totals, "energy_total_j")))
        add_total(&text, show_energy(json_get_figure(totals, "energy_total_j")), totals,
                  "energy_total_j");
    add_fact(table, "Energy", &text);
}

static void add_memory_and_io(struct table *table, const json_t *run)
{
    AUTO_BUF struct buf text = {0};
    if (!isnan(json_get_figure(run, "peak_memory_bytes")))
        add_total(&text, show_bytes(json_get_figure(run, "peak_memory_bytes")), run,
                  "peak_memory_bytes");
    if (text.length && json_get_figure(run, "merged_nodes") > 1)
        add_item(&text, "summed over its nodes");
    add_fact(table, "Peak memory", &text);

    AUTO_BUF struct buf lacks = {0};
    if (!isnan(json_get_figure(run, "read_bytes")))
        add_item(&text, "read %s", show_bytes(json_get_figure(run, "read_bytes")).text);
    if (!isnan(json_get_figure(run, "write_bytes")))
        add_item(&text, "wrote %s", show_bytes(json_get_figure(run, "write_bytes")).text);
    if (json_get_figure(run, "io_wait_s") >= 0.001)
        add_item(&text, "waited %s", show_duration(json_get_figure(run, "io_wait_s")).text);
    if (text.length && add_covered_nodes(&lacks, run, ""))
        buf_printf(&text, " (%s)", lacks.data);
    add_fact(table, "Storage", &text);
}

static void add_use(struct table *table, const json_t *run)
{
    AUTO_BUF struct buf text = {0};
    if (!isnan(json_get_figure(run, "node_imbalance")))
        buf_printf(&text, "%.2f (the busiest node's CPU time over the mean)",
                   json_get_figure(run, "node_imbalance"));
    add_fact(table, "Imbalance", &text);
    if (json_get_figure(run, "gpus") > 0) {
        double utilization = json_get_figure(run, "gpu_utilization");
        double peak = json_get_figure(run, "gpu_peak_memory_bytes");
        add_item(&text, "%s", show_member(run, "gpus").text);
        if (!isnan(utilization))
            add_item(&text, "%s busy", show_percent(utilization).text);
        if (!isnan(peak))
            add_item(&text, "peak memory %s", show_bytes(peak).text);
    }
    add_fact(table, "GPUs", &text);
    const char *attribution = text_or(run, "attribution", "");
    buf_puts(&text, attribution);
    buf_puts(&text, streq(attribution, "cpus")          ? " (all that ran on its CPUs)"
                    : streq(attribution, "apportioned") ? " (shared CPUs, split by CPU time)"
                                                        : "");
    add_fact(table, "Attribution", &text);
}

void print_facts(FILE *out, const json_t *run)
{
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, "\t");
    add_description(&table, run);
    add_scheduler_facts(&table, run);
    add_size_and_time(&table, run);
    add_cpu_time_and_energy(&table, run);
    add_memory_and_io(&table, run);
    add_use(&table, run);
    print_section(out, &table);
}
