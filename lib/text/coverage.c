#include "lib/text/coverage.h"

#include "lib/runs/run.h"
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
static void list_lacks(struct buf *out, const json_t *totals, const char *key)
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
    if (streq(key, "peak_memory_bytes") && reason && strstr(reason, RUN_REASON_LOWER_PEAK))
        buf_puts(out, ", a lower bound");
    if (limited > 0)
        buf_printf(out, ", %.0f run%s over a limit", limited, plural(limited));
}

void add_lacks(struct buf *out, const json_t *totals, const char *key)
{
    AUTO_BUF struct buf list = {0};
    list_lacks(&list, totals, key);
    if (list.length)
        buf_puts(out, list.data + 2);
}

void add_total(struct buf *out, struct shown figure, const json_t *totals, const char *key)
{
    AUTO_BUF struct buf lacks = {0};
    add_lacks(&lacks, totals, key);
    buf_puts(out, figure.text);
    if (lacks.length && !streq(figure.text, "-"))
        buf_printf(out, " (%s)", lacks.data);
}

void add_total_cell(struct table *table, struct shown figure, const json_t *totals, const char *key)
{
    AUTO_BUF struct buf text = {0};
    add_total(&text, figure, totals, key);
    table_cell(table, text.data);
}

void add_cpu_time_cell(struct table *table, const json_t *totals)
{
    add_total_cell(table, show_core_time(json_get_figure(totals, "cpu_s")), totals, "cpu_s");
}

void add_joules_cell(struct table *table, double joules, const json_t *totals, const char *key)
{
    AUTO_BUF struct buf remark = {0};
    add_total(&remark, (struct shown){""}, totals, key);
    table_energy_cell(table, joules, buf_text(&remark));
}

void add_energy_cell(struct table *table, const json_t *totals, const char *key)
{
    add_joules_cell(table, json_get_figure(totals, key), totals, key);
}

const char *app_sums_member(const json_t *app)
{
    return json_get_figure(app, "runs") > 0                    ? NULL
           : json_is_object(json_object_get(app, "nested"))    ? "nested"
           : json_is_object(json_object_get(app, "lost_sums")) ? "lost_sums"
                                                               : NULL;
}

const json_t *app_sums(const json_t *app)
{
    const char *member = app_sums_member(app);
    return member ? json_object_get(app, member) : app;
}

const char *app_sums_note(const json_t *app)
{
    const char *member = app_sums_member(app);
    if (!member)
        return NULL;
    return streq(member, "nested")
               ? "These are the sums of its runs within other jobs, which have these figures too."
               : "The end of none of its runs was seen, so these figures reach only as far as they "
                 "were measured.";
}

void add_run_count(struct buf *out, const json_t *app)
{
    const double counts[] = {json_get_figure(app, "runs"), nested_figure(app, "nested", "runs"),
                             json_get_figure(app, "lost")};
    static const char *const kinds[] = {"", " nested", " lost"};
    size_t start = out->length;
    for (size_t i = 0; i < ARRAY_LEN(counts); i++)
        if (counts[i] > 0)
            buf_printf(out, "%s%.0f%s", out->length > start ? " + " : "", counts[i], kinds[i]);
    if (out->length == start)
        buf_putc(out, '0');
}

void print_limits(FILE *out, const json_t *run)
{
    if (json_get_text(run, "limits"))
        print_wrapped(out, "Some totals are short: ", json_get_text(run, "limits"));
}
