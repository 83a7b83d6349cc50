#include <ctype.h>

#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "lib/text/answer.h"
#include "lib/text/coverage.h"
#include "lib/text/lines.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/period.h"
#include "lib/util/timefmt.h"

static const struct {
    const char *member, *heading;
    bool compared; /* shown beside the period before */
} columns[] = {
    {"core_hours", "CORE-HOURS", true},
    {"used_core_hours", "USED"},
    {"gpu_hours", "GPU-HOURS", true},
    {"energy_kwh", "KWH", true},
    {"co2_kg", "CO2 KG"},
};

/* Hours are compared with allocations and bills, so they are not cut to three digits. */
static struct shown show_amount(double value)
{
    return value >= 100 ? show_fixed(value, 0) : show_number(value);
}

static bool is_shown(const json_t *total, size_t column)
{
    const char *member = columns[column].member;
    return column < 2 || !isnan(json_get_figure(total, member)) ||
           !isnan(nested_figure(total, "previous", member));
}

static bool is_compared(const json_t *total, size_t column)
{
    return columns[column].compared && json_is_object(json_object_get(total, "previous"));
}

static void add_row(struct table *table, const char *key, const json_t *row, const json_t *total)
{
    const json_t *previous = json_object_get(row, "previous");
    table_cell(table, key);
    table_cell(table, show_member(row, "runs").text);
    for (size_t i = 0; i < ARRAY_LEN(columns); i++) {
        const char *member = columns[i].member;
        if (!is_shown(total, i))
            continue;
        add_total_cell(table, show_amount(json_get_figure(row, member)), row, member);
        if (is_compared(total, i))
            add_total_cell(table, show_amount(json_get_figure(previous, member)), previous, member);
    }
}

static void print_period(const json_t *answer)
{
    const char *since = json_get_text(answer, "since"), *until = json_get_text(answer, "until");
    const char *previous = json_get_text(answer, "previous_since");
    if (isnan(json_get_figure(answer, "uid")))
        fputs("Everyone's runs", stdout);
    else
        printf("The runs of uid %s", show_member(answer, "uid").text);
    if (since)
        printf(" from %.16s", show_time(since).text);
    printf(until ? " until %.16s." : " until now.", show_time(until).text);
    if (previous)
        printf(" BEFORE is from %.16s.", show_time(previous).text);
    putchar('\n');
}

static void show_report(json_t *answer)
{
    json_t *rows = json_object_get(answer, "rows"), *total = json_object_get(answer, "total"), *row;
    print_period(answer);
    if (!json_array_size(rows)) {
        puts("Nothing ran in that time.");
        return;
    }
    AUTO_TABLE struct table table = {0};
    AUTO_FREE char *heading = xstrdup(text_or(answer, "by", "key"));
    for (char *at = heading; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    table_column(&table, heading, false);
    table_column(&table, "RUNS", true);
    size_t i;
    for (i = 0; i < ARRAY_LEN(columns); i++) {
        if (is_shown(total, i))
            table_column(&table, columns[i].heading, true);
        if (is_shown(total, i) && is_compared(total, i))
            table_column(&table, "BEFORE", true);
    }
    json_array_foreach (rows, i, row)
        add_row(&table, text_or(row, "key", "(none)"), row, total);
    if (json_get_figure(answer, "rows_left_out") > 0) {
        table_cellf(&table, "(%s more)", show_member(answer, "rows_left_out").text);
        table_end_row(&table);
    }
    add_row(&table, "(total)", total, total);
    putchar('\n');
    table_print(&table, stdout);
}

/* The daemon's calendar is that of UTC, and the user's is the local one. */
static int add_calendar_period(struct buf *path, const char *const *names, bool has_bounds)
{
    for (int unit = 0; unit < CALENDAR_UNIT_COUNT; unit++) {
        if (!names[unit])
            continue;
        if (has_bounds)
            return usage_error("give one of --month, --quarter and --year, or --since and --until");
        has_bounds = true;
        struct period period;
        int64_t previous_us;
        struct error error;
        if (period_parse(unit, names[unit], true, clock_ns(CLOCK_REALTIME) / NS_PER_US, &period,
                         &previous_us, &error) < 0)
            return usage_error("--%s: %s", calendar_unit_names[unit], error.text);
        url_add_parameter(path, "since", time_format(period.since_us).text);
        url_add_parameter(path, "until", time_format(period.until_us).text);
        url_add_parameter(path, "previous_since", time_format(previous_us).text);
    }
    return 0;
}

int cmd_report(int argc, char **argv)
{
    const char *by = NULL, *since = NULL, *until = NULL, *uid = NULL, *limit = NULL;
    const char *calendar[CALENDAR_UNIT_COUNT] = {0};
    bool csv = false;
    enum { PARAMETERS = 5 };
    const struct flag flags[] = {
        {"by", "KEY", "account (the default), partition, user, app or node", .text = &by},
        UID_FLAG(uid),
        {"limit", "N", "at most so many rows", .text = &limit, .letter = 'n'},
        {"since", "TIME", "from then: 2027-01-02, 2027-01-02T09:00+01:00, or 30d (ago)",
         .text = &since},
        {"until", "TIME", "up to then; a time without a zone is local", .text = &until},
        {"month", "MONTH", "2026-12, this or last", .text = &calendar[CALENDAR_MONTH]},
        {"quarter", "QUARTER", "2026-Q4, this or last", .text = &calendar[CALENDAR_QUARTER]},
        {"year", "YEAR", "2026, this or last", .text = &calendar[CALENDAR_YEAR]},
        CSV_FLAG(csv),
        {0},
    };
    const struct usage usage = {
        "report [FLAG...]",
        "Sums the core-hours given and used, GPU-hours, energy and CO2 of a period, beside\n"
        "the period before. Ordinary users get their own runs.",
        flags};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    AUTO_BUF struct buf path = {0};
    buf_puts(&path, "/v1/report");
    query_add_flags(&path, flags, PARAMETERS);
    int status = add_calendar_period(&path, calendar, since || until);
    return status ? status : query_run(&args, &(struct query){path.data, show_report, csv});
}
