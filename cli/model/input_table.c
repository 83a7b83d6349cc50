#include "cli/model/input_table.h"

#include <iconv.h>
#include <stdarg.h>
#include <strings.h>

#include "cli/model/cell.h"
#include "cli/model/counter_logs.h"
#include "cli/model/header.h"
#include "collectors/file.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define MAX_SUMMARY_ROWS 3

/* What a column's cells have shown so far. */
struct evidence {
    char decimal;   /* the mark that some cell proved */
    char *unit;     /* that of its first number */
    char *marks;    /* for each row: the mark of an ambiguous cell */
    json_t *groups; /* each group's number, by name */
};

struct reader {
    struct input_table *table;
    struct records records;
    struct place *places;
    struct evidence *evidence;
    char **header;
    size_t width, capacity;
    size_t units_line;  /* the one after the header */
    size_t looked_line; /* the next of several cells, as far as is known; SIZE_MAX for none */
};

void add_note(json_t **notes, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (!*notes)
        *notes = json_array();
    for (size_t i = 0; i < json_array_size(*notes); i++)
        if (streq(json_string_value(json_array_get(*notes, i)), text))
            return;
    json_array_append_new(*notes, json_text(text));
}

struct input_table_line input_table_line(const struct input_table *table, size_t row,
                                         const char *lead)
{
    struct input_table_line line = {""};
    if (table->lines)
        snprintf(line.text, sizeof(line.text), " (%s line %zu)", lead, table->lines[row]);
    return line;
}

struct column *input_table_want(struct input_table *table, const char *name, int use)
{
    struct column *column = APPEND(table->columns, table->n_columns);
    *column = (struct column){.name = xstrdup(name), .use = use};
    return column;
}

void input_table_release(struct input_table *table)
{
    for (size_t i = 0; i < table->n_columns; i++) {
        free(table->columns[i].name);
        free(table->columns[i].unit);
        free(table->columns[i].values);
    }
    free(table->columns);
    free(table->lines);
    json_decref(table->notes);
    *table = (struct input_table){0};
}

static void reader_release(struct reader *reader)
{
    for (size_t i = 0; i < reader->table->n_columns; i++) {
        free(reader->evidence[i].unit);
        free(reader->evidence[i].marks);
        json_decref(reader->evidence[i].groups);
    }
    for (size_t i = 0; i < reader->width; i++)
        free(reader->header[i]);
    free(reader->header);
    free(reader->evidence);
    free(reader->places);
    records_release(&reader->records);
}

static void make_room(struct reader *reader)
{
    struct input_table *table = reader->table;
    if (table->n_rows < reader->capacity)
        return;
    size_t capacity = reader->capacity = MAX(2 * reader->capacity, 64);
    table->lines = xrealloc(table->lines, capacity, sizeof(size_t));
    for (size_t i = 0; i < table->n_columns; i++) {
        table->columns[i].values = xrealloc(table->columns[i].values, capacity, sizeof(double));
        reader->evidence[i].marks = xrealloc(reader->evidence[i].marks, capacity, 1);
    }
}

static double group_number(struct evidence *evidence, const char *name)
{
    if (!evidence->groups)
        evidence->groups = json_object();
    if (!json_object_get(evidence->groups, name))
        json_object_set_new_nocheck(evidence->groups, name,
                                    json_integer((json_int_t)json_object_size(evidence->groups)));
    return json_get_figure(evidence->groups, name);
}

static int read_cell(struct reader *reader, size_t index, const char *text, struct error *error)
{
    struct column *column = &reader->table->columns[index];
    struct evidence *evidence = &reader->evidence[index];
    size_t row = reader->table->n_rows;
    evidence->marks[row] = 0;
    if (column->use == USE_GROUP) {
        if (!*text && !json_object_get(evidence->groups, text))
            add_note(&reader->table->notes, "%s is empty in line %zu: all such rows are one group",
                     column->name, reader->records.line);
        column->values[row] = group_number(evidence, text);
        return 0;
    }
    struct cell cell = cell_parse(text);
    column->values[row] = cell.value;
    if (cell.type == CELL_EMPTY)
        return 0;
    if (cell.type == CELL_TEXT)
        return FAIL(error, EINVAL, "\"%.40s\" is not a number", text);
    if (!evidence->unit)
        evidence->unit = xstrdup(cell.unit);
    if (*cell.unit && !column->unit)
        column->unit = xstrdup(cell.unit);
    if (!streq(evidence->unit, cell.unit))
        return FAIL(error, EINVAL, "\"%.40s\" is not in the unit of the cells above it", text);
    if (cell.type == CELL_AMBIGUOUS)
        evidence->marks[row] = cell.mark;
    else if (cell.mark && evidence->decimal && cell.mark != evidence->decimal)
        return FAIL(error, EINVAL, "\"%.40s\" does not have '%c' as its decimal mark", text,
                    evidence->decimal);
    else if (cell.mark)
        evidence->decimal = cell.mark;
    return 0;
}

static int read_row(struct reader *reader, struct error *error)
{
    struct input_table *table = reader->table;
    const struct records *records = &reader->records;
    if (records->n_fields < reader->width || records->n_filled > reader->width)
        return FAIL(error, EINVAL, "line %zu: the row has %zu cell%s, but the header has %zu",
                    records->line, records->n_fields, records->n_fields == 1 ? "" : "s",
                    reader->width);
    if (table->n_rows * table->n_columns >= INPUT_TABLE_MAX_CELLS)
        return FAIL(error, EINVAL, "line %zu: more than %d cells; use fewer rows or columns",
                    records->line, INPUT_TABLE_MAX_CELLS);
    make_room(reader);
    for (size_t i = 0; i < table->n_columns; i++) {
        struct place place = reader->places[i];
        const char *text = place.field == NO_FIELD ? "" : records->fields[place.field];
        if (place.twin != NO_FIELD && !streq(text, records->fields[place.twin]))
            return FAIL(
                error, EINVAL,
                "line %zu: columns %zu and %zu are both named \"%s\", but differ: rename one",
                records->line, place.field + 1, place.twin + 1, table->columns[i].name);
        struct error cause;
        if (read_cell(reader, i, text, &cause) < 0)
            return FAIL(error, EINVAL, "line %zu, column \"%s\": %s", records->line,
                        table->columns[i].name, cause.text);
    }
    table->lines[table->n_rows++] = records->line;
    return 0;
}

static const char *first_cell(const struct records *records)
{
    size_t first = 0;
    while (!*records->fields[first])
        first++;
    return records->fields[first];
}

static bool names_summary(const struct records *records)
{
    static const char *const words[] = {"total", "totals", "grand total", "sum", "average", "mean"};
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        if (strcasecmp(first_cell(records), words[i]) == 0)
            return true;
    return false;
}

/* Whether the row is whole, and none of its numbers comes near the sum of those above it. */
static bool looks_like_a_run(const struct reader *reader)
{
    const struct input_table *table = reader->table;
    for (size_t i = 0; i < table->n_columns; i++) {
        size_t field = reader->places[i].field;
        if (field == NO_FIELD || table->columns[i].use == USE_GROUP)
            continue;
        if (field >= reader->records.n_fields)
            return false;
        struct cell cell = cell_parse(reader->records.fields[field]);
        double sum = 0;
        for (size_t row = 0; row < table->n_rows; row++)
            sum = add_measured(sum, table->columns[i].values[row]);
        if (cell.type == CELL_TEXT || cell.type == CELL_EMPTY ||
            (sum > 0 && cell.value > 0.9 * sum))
            return false;
    }
    return true;
}

/* A spreadsheet's last rows often sum up the others, but "sum" may also be a workload. */
static bool is_summary(const struct reader *reader)
{
    const struct records *records = &reader->records;
    if (!names_summary(records))
        return false;
    AUTO_RECORDS struct records rest = {records->next, records->separator};
    for (size_t following = 0; records_next(&rest, NULL) > 0;)
        if (rest.n_filled > 1 && (++following >= MAX_SUMMARY_ROWS || !names_summary(&rest)))
            return false;
    return strcasecmp(first_cell(records), "sum") != 0 || !looks_like_a_run(reader);
}

/* Whether it is one of the lines of a single cell, such as "Runs: 20", that end the table. */
static bool is_footer(struct reader *reader)
{
    const struct records *records = &reader->records;
    if (reader->width < 2 || records->n_filled > 1)
        return false;
    if (records->line >= reader->looked_line) {
        AUTO_RECORDS struct records rest = {records->next, records->separator, records->next_line};
        int result;
        while ((result = records_next(&rest, NULL)) > 0 &&
               (rest.n_filled < 2 || names_summary(&rest)))
            continue;
        reader->looked_line = result == 0 ? SIZE_MAX : rest.line;
        if (result == 0)
            add_note(&reader->table->notes,
                     "from line %zu on, lines have a single cell, and were left out",
                     records->line);
    }
    return reader->looked_line == SIZE_MAX;
}

/* A line of units under the header has text or dashes where the numbers go, and no number. */
static bool is_units(const struct reader *reader)
{
    bool text = false;
    for (size_t i = 0; i < reader->table->n_columns; i++) {
        size_t field = reader->places[i].field;
        if (field >= reader->records.n_fields || reader->table->columns[i].use == USE_GROUP)
            continue;
        const char *cell = reader->records.fields[field];
        if (strpbrk(cell, "0123456789"))
            return false;
        text |= streq(cell, "-") || cell_parse(cell).type == CELL_TEXT;
    }
    return text;
}

static void take_units(struct reader *reader)
{
    const struct records *records = &reader->records;
    for (size_t i = 0; i < reader->table->n_columns; i++) {
        size_t field = reader->places[i].field;
        if (field < records->n_fields && cell_parse(records->fields[field]).type == CELL_TEXT)
            reader->table->columns[i].unit = xstrdup(records->fields[field]);
    }
    add_note(&reader->table->notes, "line %zu has no numbers, and was taken for units",
             records->line);
}

static bool is_data(struct reader *reader)
{
    const struct records *records = &reader->records;
    if (!records->n_filled || (records->fields[0][0] == '#' && records->n_filled < reader->width))
        return false;
    if (is_footer(reader))
        return false;
    bool repeats_header = records->n_filled == reader->width;
    for (size_t i = 0; repeats_header && i < reader->width; i++)
        repeats_header = streq(records->fields[i], reader->header[i]);
    if (records->line == reader->units_line && is_units(reader)) {
        take_units(reader);
        return false;
    }
    if (repeats_header || !is_summary(reader))
        return !repeats_header;
    add_note(&reader->table->notes, "line %zu sums up the others, and was left out", records->line);
    return false;
}

/* The mark that all columns agree on; 0 if none shows one, and -1 if they differ. */
static int common_decimal(const struct reader *reader)
{
    int common = 0;
    for (size_t i = 0; i < reader->table->n_columns; i++)
        if (reader->evidence[i].decimal)
            common =
                common && common != reader->evidence[i].decimal ? -1 : reader->evidence[i].decimal;
    return common;
}

/* Reads each 1,234 as its column does, or else as the table does. */
static int settle_marks(struct reader *reader, struct error *error)
{
    struct input_table *table = reader->table;
    int common = common_decimal(reader);
    for (size_t i = 0; i < table->n_columns; i++) {
        int decimal = reader->evidence[i].decimal ? reader->evidence[i].decimal : common;
        for (size_t row = 0; row < table->n_rows; row++) {
            char mark = reader->evidence[i].marks[row];
            double *value = &table->columns[i].values[row];
            bool usual = !decimal && mark == '.' && reader->records.separator != ';';
            if (!mark || mark == decimal || usual)
                continue;
            if (decimal <= 0)
                return FAIL(
                    error, EINVAL,
                    "line %zu, column \"%s\": nothing shows whether %.0f%c%03.0f is %.3f or "
                    "%.0f: give --decimal point or --decimal comma",
                    table->lines[row], table->columns[i].name, trunc(*value), mark,
                    fabs(fmod(*value, 1)) * 1000, *value, *value * 1000);
            *value = round(*value * 1000);
        }
    }
    return 0;
}

static int read_table(struct input_table *table, const char *text, struct error *error)
{
    __attribute__((cleanup(reader_release))) struct reader reader = {
        .table = table,
        .places = xcalloc(table->n_columns, sizeof(struct place)),
        .evidence = xcalloc(table->n_columns, sizeof(struct evidence))};
    if (header_find(table, text, &reader.records, reader.places, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < reader.records.n_filled; i++)
        *APPEND(reader.header, reader.width) = xstrdup(reader.records.fields[i]);
    for (size_t i = 0; i < table->n_columns; i++)
        reader.evidence[i].decimal = table->decimal;
    reader.units_line = reader.records.next_line;
    int result;
    while ((result = records_next(&reader.records, error)) > 0)
        if (is_data(&reader) && read_row(&reader, error) < 0)
            return -EINVAL;
    return result < 0 ? result : settle_marks(&reader, error);
}

static int decode_utf16(const struct buf *text, struct buf *decoded, struct error *error)
{
    size_t left = text->length, room = 2 * left;
    char *in = text->data, *out = buf_reserve(decoded, room);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1)
        return FAIL(error, EINVAL, "cannot read UTF-16 here: save the table as UTF-8");
    size_t result = iconv(converter, &in, &left, &out, &room);
    iconv_close(converter);
    *out = '\0';
    decoded->length = out - decoded->data;
    return result == (size_t)-1 ? FAIL(error, EINVAL, "the text is not valid UTF-16") : 0;
}

int input_table_parse(struct input_table *table, const struct buf *text, struct error *error)
{
    AUTO_BUF struct buf decoded = {0};
    if (text_after(buf_text(text), "\xff\xfe") || text_after(buf_text(text), "\xfe\xff")) {
        if (decode_utf16(text, &decoded, error) < 0)
            return -EINVAL;
        text = &decoded;
    }
    const char *start = buf_text(text), *after_mark = text_after(start, "\xef\xbb\xbf");
    if (strlen(start) != text->length)
        return FAIL(error, EINVAL, "this is not UTF-8 text: save the table as CSV or TSV");
    start = after_mark ? after_mark : start;
    AUTO_BUF struct buf csv = {0};
    const char *note;
    if (counter_log_to_csv(start, &csv, &note, error) < 0)
        return -EINVAL;
    if (note)
        add_note(&table->notes, "%s", note);
    return read_table(table, note ? csv.data : start, error);
}

int input_table_load(struct input_table *table, const char *path, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    int result = file_load(AT_FDCWD, streq(path, "-") ? "/dev/stdin" : path, INPUT_TABLE_MAX_BYTES,
                           &text, error);
    if (result < 0)
        return result;
    if (input_table_parse(table, &text, error) < 0)
        return FAIL(error, EINVAL, "%s: %s", path, error->text);
    return 0;
}
