#include "lib/text/coverage.h"

#include "lib/text/answer.h"
#include "lib/text/lines.h"

/* Samples and meters are not read at the very moments when a run starts and ends. */
#define WHOLE_SHARE 0.99

bool add_covered_nodes(struct buf *out, const json_t *run, const char *before)
{
    double merged = json_get_figure(run, "merged_nodes"), nodes = json_get_figure(run, "nodes");
    double covered = merged > 1 ? merged : 1;
    if (nodes > covered)
        buf_printf(out, "%s%.0f of %.0f nodes", before, covered, nodes);
    return nodes > covered;
}

/* Appends each reason why the total is a part, after ", ". */
static void add_lacks(struct buf *out, const json_t *totals, const char *key)
{
    double share = nested_figure(totals, "covered", key);
    double lacking = json_get_figure(totals, "runs_lacking_nodes");
    double limited = json_get_figure(totals, "runs_over_limits");
    if (share < WHOLE_SHARE)
        buf_printf(out, ", %s of the time", show_percent(share).text);
    add_covered_nodes(out, totals, ", ");
    if (lacking > 0)
        buf_printf(out, ", nodes missing in %.0f run%s", lacking, plural(lacking));
    if (json_get_text(totals, "limits"))
        buf_puts(out, ", over a limit");
    const char *reason = json_get_text(totals, "reason");
    if (streq(key, "peak_memory_bytes") && reason && strstr(reason, "peak memory is a lower bound"))
        buf_puts(out, ", a lower bound");
    if (limited > 0)
        buf_printf(out, ", %.0f run%s over a limit", limited, plural(limited));
}

void add_total(struct buf *out, struct shown figure, const json_t *totals, const char *key)
{
    AUTO_BUF struct buf lacks = {0};
    add_lacks(&lacks, totals, key);
    buf_puts(out, figure.text);
    if (lacks.length && !streq(figure.text, "-"))
        buf_printf(out, " (%s)", lacks.data + 2);
}

void add_total_cell(struct table *table, struct shown figure, const json_t *totals, const char *key)
{
    AUTO_BUF struct buf text = {0};
    add_total(&text, figure, totals, key);
    table_cell(table, text.data);
}

void add_cpu_time_cell(struct table *table, const json_t *totals)
{
    add_total_cell(table, show_duration(json_get_figure(totals, "cpu_s")), totals, "cpu_s");
}

void add_energy_cell(struct table *table, const json_t *totals)
{
    add_total_cell(table, show_unit(json_get_figure(totals, "energy_total_j"), "J"), totals,
                   "energy_total_j");
}

void print_limits(FILE *out, const json_t *run)
{
    if (json_get_text(run, "limits"))
        print_wrapped(out, "Some totals are short: ", json_get_text(run, "limits"));
}
