#include "cli/model/records.h"

#include "lib/util/alloc.h"
#include "lib/util/text.h"

void records_release(struct records *records)
{
    free(records->fields);
    buf_release(&records->text);
}

static bool ends_line(const char *text)
{
    return *text == '\n' || (*text == '\r' && text[1] != '\n');
}

/* Copies what follows an opening quote, and gives what follows the closing one; NULL for none. */
static const char *copy_quoted(struct records *records, const char *text)
{
    for (; *text; text++) {
        if (*text == '"' && *++text != '"')
            return text;
        records->next_line += ends_line(text);
        buf_putc(&records->text, *text);
    }
    return NULL;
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

int records_next(struct records *records, struct error *error)
{
    const char *text = records->next, stops[] = {records->separator, '\r', '\n', '\0'};
    if (!*text)
        return 0;
    buf_clear(&records->text);
    records->line = records->next_line;
    records->n_fields = 0;
    for (;; text++) {
        while (*text == ' ')
            text++;
        if (*text == '"' && !(text = copy_quoted(records, text + 1)))
            return FAIL(error, EINVAL, "line %zu: a quote is never closed", records->line);
        size_t length = strcspn(text, stops);
        buf_add(&records->text, text, length + 1);
        records->text.data[records->text.length - 1] = '\0';
        text += length;
        if (++records->n_fields > RECORD_MAX_FIELDS)
            return FAIL(error, EINVAL, "line %zu: more than %d columns", records->line,
                        RECORD_MAX_FIELDS);
        if (*text != records->separator)
            break;
    }
    records->next = text + (!*text ? 0 : ends_line(text) ? 1 : 2);
    records->next_line++;
    point_at_fields(records);
    return 1;
}
