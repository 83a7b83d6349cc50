#include "cli/commands/args.h"
#include "cli/commands/commands.h"
#include "cli/commands/database.h"
#include "cli/output/print.h"
#include "collectors/file.h"
#include "lib/text/text_table.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"
#include "store/query.h"

#define QUERY_LIMIT_BYTES (1 << 20)
/* A longer answer is shown as several tables, so that memory stays small. */
#define TABLE_ROWS 10000

static bool is_number(sqlite3_stmt *row, int column)
{
    int type = sqlite3_column_type(row, column);
    return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

/* NULL for NULL; a blob is spelled in hexadecimal, in `scratch`. */
static const char *cell_text(sqlite3_stmt *row, int column, struct buf *scratch)
{
    if (sqlite3_column_type(row, column) != SQLITE_BLOB)
        return (const char *)sqlite3_column_text(row, column);
    const uint8_t *bytes = sqlite3_column_blob(row, column);
    buf_clear(scratch);
    for (int i = 0; i < sqlite3_column_bytes(row, column); i++)
        buf_add(scratch,
                (char[]){"0123456789ABCDEF"[bytes[i] >> 4], "0123456789ABCDEF"[bytes[i] & 15]}, 2);
    return buf_text(scratch);
}

/* Each of the three printers below takes the result of the first sqlite3_step(), and returns that
 * of the last. */

static int show_table(sqlite3_stmt *rows, int step)
{
    AUTO_BUF struct buf scratch = {0};
    int count = sqlite3_column_count(rows);
    do {
        AUTO_TABLE struct table table = {0};
        for (int i = 0; i < count; i++)
            table_column(&table, sqlite3_column_name(rows, i), false);
        for (int n = 0; n < TABLE_ROWS && step == SQLITE_ROW; n++, step = sqlite3_step(rows))
            for (int i = 0; i < count; i++) {
                table.right[i] |= is_number(rows, i);
                table_cell(&table, cell_text(rows, i, &scratch));
            }
        if (count)
            table_print(&table, stdout);
    } while (step == SQLITE_ROW && !ferror(stdout));
    return step;
}

/* A pipe may lead to a terminal too, so it gets no control characters but those that CSV quotes. */
static void add_csv_text(struct buf *line, const char *text, bool terminal)
{
    AUTO_BUF struct buf safe = {0};
    text_add_printable_but(&safe, text, terminal ? "" : "\t\r\n");
    text_add_csv(line, buf_text(&safe));
}

static int show_csv(sqlite3_stmt *rows, int step)
{
    AUTO_BUF struct buf line = {0}, scratch = {0};
    bool terminal = isatty(STDOUT_FILENO);
    int count = sqlite3_column_count(rows);
    for (int i = 0; i < count; i++) {
        add_csv_text(&line, sqlite3_column_name(rows, i), terminal);
        buf_putc(&line, i + 1 < count ? ',' : '\n');
    }
    for (; fputs(buf_text(&line), stdout) >= 0 && step == SQLITE_ROW; step = sqlite3_step(rows)) {
        buf_clear(&line);
        for (int i = 0; i < count; i++) {
            bool number = is_number(rows, i);
            const char *text = cell_text(rows, i, &scratch);
            if (number)
                buf_puts(&line, text);
            else if (text)
                add_csv_text(&line, text, terminal);
            buf_putc(&line, i + 1 < count ? ',' : '\n');
        }
    }
    return step;
}

static json_t *cell_json(sqlite3_stmt *row, int column, struct buf *scratch)
{
    switch (sqlite3_column_type(row, column)) {
    case SQLITE_INTEGER:
        return json_integer(sqlite3_column_int64(row, column));
    case SQLITE_FLOAT:
        return json_figure(sqlite3_column_double(row, column));
    default:
        return json_text(cell_text(row, column, scratch));
    }
}

/* An object with a key for each column, in order. A name that repeats gets ":2", ":3"... */
static json_t *empty_row(sqlite3_stmt *rows)
{
    json_t *row = json_object();
    for (int i = 0; i < sqlite3_column_count(rows); i++) {
        AUTO_FREE char *name = text_repair_utf8(xstrdup(sqlite3_column_name(rows, i)));
        AUTO_FREE char *key = xstrdup(name);
        for (int copy = 2; json_object_get(row, key); copy++) {
            free(key);
            key = xasprintf("%s:%d", name, copy);
        }
        json_object_set_new(row, key, json_null());
    }
    return row;
}

static int show_json(sqlite3_stmt *rows, int step)
{
    AUTO_BUF struct buf scratch = {0};
    AUTO_JSON json_t *row = empty_row(rows);
    putchar('[');
    for (int64_t n = 0; step == SQLITE_ROW && !ferror(stdout); n++, step = sqlite3_step(rows)) {
        int column = 0;
        for (void *at = json_object_iter(row); at; at = json_object_iter_next(row, at))
            json_object_iter_set_new(row, at, cell_json(rows, column++, &scratch));
        AUTO_FREE char *text = printable_json(row, JSON_STYLE);
        printf("%s%s", n ? ",\n " : "", text);
    }
    /* An answer that broke off must not parse as a whole one. */
    puts(step == SQLITE_DONE ? "]" : "");
    return step;
}

int cmd_sql(int argc, char **argv)
{
    const char *database = NULL;
    bool csv = false;
    const struct flag flags[] = {
        DATABASE_FLAG(&database),
        {"csv", NULL, "write CSV", .set = &csv},
        {0},
    };
    const struct usage usage = {
        "sql QUERY",
        "Runs one read-only SQL statement on the database file; - reads it from standard input.\n"
        "Beside the stored tables (runs, minutes and others) there are, at full resolution:\n"
        "  samples(time, cpu, job_id, event, value)\n"
        "  sample_totals(cpu, job_id, event, value)",
        flags, .least = 1, .most = 1};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    if (csv && args.json)
        return usage_error("choose --csv or --json");

    AUTO_BUF struct buf query = {0};
    int result = 0;
    if (!streq(args.operands[0], "-"))
        buf_puts(&query, args.operands[0]);
    else if ((result = file_drain(STDIN_FILENO, QUERY_LIMIT_BYTES, &query)) < 0)
        return complain("cannot read the query: %s", strerror(-result));

    struct error error;
    AUTO(db_close) sqlite3 *db = NULL;
    if (database_open(&args, database, &db, &error) < 0)
        return complain("%s", error.text);
    sqlite3_stmt *rows = NULL;
    if (query_prepare(db, buf_text(&query), &rows, &error) < 0)
        return complain("%s", error.text);
    int step = sqlite3_step(rows);
    if (step == SQLITE_ROW || step == SQLITE_DONE)
        step = (args.json ? show_json : csv ? show_csv : show_table)(rows, step);
    result = step == SQLITE_ROW || step == SQLITE_DONE ? 0 : db_failure(db, &error);
    sqlite3_finalize(rows);
    return result < 0 ? complain("%s", error.text) : 0;
}
