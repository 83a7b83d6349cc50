#include "cli/model/counter_logs.h"

#include <fnmatch.h>

#include "cli/model/cell.h"
#include "cli/model/records.h"
#include "lib/util/alloc.h"
#include "lib/util/json.h"
#include "lib/util/text.h"

#define COLUMN_LIMIT 1024
#define TITLE_LINES 200

struct log {
    json_t *columns; /* the number of each, by name */
    struct buf rows;
    size_t next_line; /* of `rows` */

    /* The open row. */
    size_t line;
    double time_s, before_s;
    struct sum {
        double value;
        bool given;
    } sums[COLUMN_LIMIT];
};

static void log_free(struct log *log)
{
    json_decref(log->columns);
    buf_release(&log->rows);
    free(log);
}
DEFINE_AUTO(struct log *, log_free)

static void close_row(struct log *log)
{
    if (!log->line)
        return;
    for (; log->next_line < log->line; log->next_line++)
        buf_putc(&log->rows, '\n');
    /* The time starts again where several runs were appended to one file. */
    double interval_s = log->time_s - (log->time_s > log->before_s ? log->before_s : 0);
    buf_printf(&log->rows, "%.16e,%.16e", log->time_s, interval_s);
    for (size_t i = 0; i < json_object_size(log->columns); i++) {
        struct sum *sum = &log->sums[i];
        buf_putc(&log->rows, ',');
        if (sum->given && !isnan(sum->value))
            buf_printf(&log->rows, "%.16e", sum->value);
        *sum = (struct sum){0};
    }
    buf_putc(&log->rows, '\n');
    log->next_line++;
    log->before_s = log->time_s;
    log->line = 0;
}

/* A sum that lacks one CPU's count is not known. */
static int add_value(struct log *log, const char *name, const char *text, double weight,
                     struct error *error)
{
    struct cell cell = cell_parse(text);
    if (cell.type == CELL_TEXT)
        return FAIL(error, EINVAL, "line %zu: \"%.40s\" is not a number", log->line, text);
    size_t count = json_object_size(log->columns);
    if (!json_object_get(log->columns, name) && count == COLUMN_LIMIT)
        return FAIL(error, EINVAL, "line %zu: more than %d events", log->line, COLUMN_LIMIT);
    if (!json_object_get(log->columns, name))
        json_object_set_new_nocheck(log->columns, name, json_integer((json_int_t)count));
    struct sum *sum = &log->sums[json_integer_value(json_object_get(log->columns, name))];
    *sum = (struct sum){sum->value + (cell.type == CELL_EMPTY ? NAN : weight * cell.value), true};
    return 0;
}

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* perf's time has nine decimals. Before the count come a CPU, or a core, socket or node with its
 * number of CPUs; after it, the unit and the event. Gives the count's place, or 0. */
static size_t find_perf_count(const struct records *records)
{
    if (records->n_fields < 6 ||
        !matches("+([0-9]).[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]", records->fields[0]))
        return 0;
    size_t at = matches("CPU+([0-9])", records->fields[1])  ? 2
                : matches("[SN][0-9]*", records->fields[1]) ? 3
                                                            : 1;
    bool whole = at + 4 < records->n_fields;
    return whole && *records->fields[at] && cell_parse(records->fields[at]).type != CELL_TEXT &&
                   matches("*([[:alpha:]])", records->fields[at + 1]) &&
                   matches("[[:alpha:]]*", records->fields[at + 2])
               ? at
               : 0;
}

static bool has_open_slash(const char *name)
{
    bool open = false;
    for (; *name; name++)
        open ^= *name == '/';
    return open;
}

static int read_perf(struct log *log, struct records *records, struct error *error)
{
    int result;
    while ((result = records_next(records, error)) > 0) {
        size_t at = find_perf_count(records);
        if (!at)
            continue;
        double time_s = strtod(records->fields[0], NULL);
        if (time_s != log->time_s)
            close_row(log);
        log->time_s = time_s;
        log->line = records->line;
        /* perf does not quote the commas of an event such as cpu/event=0x3c,umask=1/. */
        AUTO_BUF struct buf name = {0};
        buf_puts(&name, records->fields[at + 2]);
        for (size_t i = at + 3; i < records->n_fields && has_open_slash(name.data); i++)
            buf_printf(&name, "%c%s", records->separator, records->fields[i]);
        if (add_value(log, name.data, records->fields[at], 1, error) < 0)
            return -EINVAL;
    }
    return result;
}

/* The separator of perf's lines, if one comes before any other table's header could; or 0. */
static char find_perf(const char *text)
{
    for (const char *separator = ",;\t|"; *separator; separator++) {
        AUTO_RECORDS struct records records = {text, *separator, 1};
        while (records.next_line < TITLE_LINES && records_next(&records, NULL) > 0) {
            if (find_perf_count(&records))
                return *separator;
            if (records.n_filled >= 6)
                break;
        }
    }
    return 0;
}

/* A row is its group, the numbers of values and CPUs, the time, and then each value for each CPU.
 */
enum { LIKWID_LEAD = 4 };
#define LIKWID_HEADER "# GID"
#define LIKWID_AMOUNTS "*@(/s|\\[W|\\[J|Bytes|Byte)\\]"

static int read_likwid_row(struct log *log, const json_t *groups, const struct records *row,
                           struct error *error)
{
    int64_t group, values, cpus;
    double time_s;
    if (row->n_fields < LIKWID_LEAD || !text_to_int(row->fields[0], 1, INT32_MAX, &group) ||
        !text_to_int(row->fields[1], 1, COLUMN_LIMIT, &values) ||
        !text_to_int(row->fields[2], 1, RECORD_MAX_FIELDS, &cpus) ||
        !text_to_double(row->fields[3], &time_s))
        return 0;
    const json_t *names = json_array_get(groups, group - 1);
    if (json_array_size(names) != LIKWID_LEAD + (size_t)values ||
        row->n_filled != LIKWID_LEAD + (size_t)(values * cpus))
        return FAIL(error, EINVAL, "line %zu: the row does not fit the header of LIKWID's group %d",
                    row->line, (int)group);
    log->time_s = time_s;
    log->line = row->line;
    bool events = streq(json_string_value(json_array_get(names, 1)), "EventCount");
    for (int64_t i = 0; i < values * cpus; i++) {
        const char *name = json_string_value(json_array_get(names, LIKWID_LEAD + i / cpus));
        const char *text = row->fields[LIKWID_LEAD + i];
        double weight = events || matches(LIKWID_AMOUNTS, name) ? 1 : 1.0 / (double)cpus;
        if (add_value(log, name, matches("?(-)@(nan|inf)", text) ? "" : text, weight, error) < 0)
            return -EINVAL;
    }
    close_row(log);
    return 0;
}

/* With -O everything stands between commas. Without, names stand between bars and values between
 * spaces. What the program itself printed is passed over. */
static int read_likwid(struct log *log, const char *text, struct error *error)
{
    AUTO_JSON json_t *groups = json_array();
    AUTO_RECORDS struct records records = {text, ',', 1};
    for (char between = ','; *records.next;) {
        const char *rest = text_after(records.next, LIKWID_HEADER);
        if (rest)
            between = *rest == '|' ? ' ' : ',';
        records.separator = rest && between == ' ' ? '|' : between;
        if (records_next(&records, error) < 0 ||
            (!rest && read_likwid_row(log, groups, &records, error) < 0))
            return -EINVAL;
        if (!rest)
            continue;
        json_t *names = json_array();
        json_array_append_new(groups, names);
        for (size_t i = 0; i < records.n_filled; i++)
            json_array_append_new(names, json_text(records.fields[i]));
    }
    return 0;
}

static bool is_likwid(const char *text)
{
    const char *header = strstr(text, LIKWID_HEADER);
    const char *rest = header ? header + strlen(LIKWID_HEADER) : "";
    return *rest && (text_after(rest + 1, "MetricsCount") || text_after(rest + 1, "EventCount"));
}

/* An event that came late has no cell in the earlier rows. */
static void write_csv(const struct log *log, struct buf *csv)
{
    const char *name;
    json_t *unused;
    buf_puts(csv, "time,interval");
    json_object_foreach (log->columns, name, unused) {
        buf_putc(csv, ',');
        text_add_csv(csv, name);
    }
    buf_putc(csv, '\n');
    size_t commas = 0;
    for (const char *at = buf_text(&log->rows); *at; at++) {
        for (; *at == '\n' && commas && commas <= json_object_size(log->columns); commas++)
            buf_putc(csv, ',');
        commas = *at == '\n' ? 0 : commas + (*at == ',');
        buf_putc(csv, *at);
    }
}

int counter_log_to_csv(const char *text, struct buf *csv, const char **note, struct error *error)
{
    bool likwid = is_likwid(text);
    AUTO_RECORDS struct records perf = {text, likwid ? '\0' : find_perf(text), 1};
    *note = likwid
                ? "read as LIKWID's timeline: events, rates, volumes, power and energy are summed "
                  "over the CPUs, and other metrics averaged"
            : perf.separator ? "read as perf stat's intervals, with each event summed over the CPUs"
                             : NULL;
    if (!*note)
        return 0;
    AUTO(log_free) struct log *log = xcalloc(1, sizeof(*log));
    log->columns = json_object();
    log->next_line = 2;
    int result = likwid ? read_likwid(log, text, error) : read_perf(log, &perf, error);
    close_row(log);
    write_csv(log, csv);
    return result;
}
