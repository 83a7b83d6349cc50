#include "cli/model/records.h"

#include "lib/util/alloc.h"
#include "lib/util/csv.h"
#include "lib/util/text.h"

void records_release(struct records *records)
{
    free(records->fields);
    buf_release(&records->text);
}

static void point_at_fields(struct records *records)
{
    if (records->n_fields > records->capacity) {
        records->capacity = records->n_fields;
        records->fields = xrealloc(records->fields, records->capacity, sizeof(char *));
    }
    char *text = records->text.data;
    records->n_filled = 0;
    for (size_t i = 0; i < records->n_fields; i++) {
        char *next = text + strlen(text) + 1;
        records->fields[i] = text_trim(text);
        if (*records->fields[i])
            records->n_filled = i + 1;
        text = next;
    }
}

static size_t count_line_ends(const struct csv_cell *cell)
{
    size_t count = 0;
    for (const char *at = cell->raw; at < cell->raw + cell->length; at++)
        count += *at == '\n' || (*at == '\r' && at[1] != '\n');
    return count;
}

int records_next(struct records *records, struct error *error)
{
    const struct csv_dialect dialect = {records->separator, "\"", " "};
    const char *at = records->next;
    if (!*at)
        return 0;
    buf_clear(&records->text);
    records->line = records->next_line;
    records->n_fields = 0;
    for (struct csv_cell cell = {0}; !cell.last;) {
        cell = csv_read_cell(&at, &dialect, &records->text);
        buf_putc(&records->text, '\0');
        records->next_line += count_line_ends(&cell);
        if (cell.unclosed)
            return FAIL(error, EINVAL, "line %zu: a quote is never closed", records->line);
        if (++records->n_fields > RECORD_MAX_FIELDS)
            return FAIL(error, EINVAL, "line %zu: more than %d columns", records->line,
                        RECORD_MAX_FIELDS);
    }
    records->next = at;
    records->next_line++;
    point_at_fields(records);
    return 1;
}
