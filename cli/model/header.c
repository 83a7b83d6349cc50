#include "cli/model/header.h"

#include <strings.h>

#include "lib/util/alloc.h"

/* How far down the header may be, below titles and comments. */
#define MAX_TITLE_LINES 200

static const char *without_hash(const char *name)
{
    return name + strspn(name, "# ");
}

/* The exact name wins over one in another letter case, or behind a comment sign. */
static struct place find_place(const struct records *header, const char *name)
{
    struct place place = {NO_FIELD, NO_FIELD};
    for (int exact = 1; exact >= 0 && place.field == NO_FIELD; exact--)
        for (size_t i = 0; i < header->n_filled; i++)
            if (exact ? streq(header->fields[i], name)
                      : strcasecmp(without_hash(header->fields[i]), without_hash(name)) == 0)
                *(place.field == NO_FIELD ? &place.field : &place.twin) = i;
    return place;
}

static void find_line(const struct input_table *table, const char *text, struct records *best)
{
    size_t most_named = 0, most_fields = 0;
    *best = (struct records){.next = text, .separator = ',', .next_line = 1};
    for (const char *separator = "\t,;|"; *separator; separator++) {
        AUTO_RECORDS struct records records = {
            .next = text, .separator = *separator, .next_line = 1};
        for (size_t tried = 0; tried < MAX_TITLE_LINES; tried++) {
            struct records start = {records.next, *separator, records.next_line};
            if (records_next(&records, NULL) <= 0)
                break;
            size_t named = 0;
            for (size_t i = 0; i < table->n_columns; i++)
                named += find_place(&records, table->columns[i].name).field != NO_FIELD;
            if (named > most_named || (named == most_named && records.n_filled > most_fields)) {
                most_named = named;
                most_fields = records.n_filled;
                *best = start;
            }
            if (named == table->n_columns)
                break;
        }
    }
}

static int unknown_column(const struct records *header, const char *name, struct error *error)
{
    AUTO_BUF struct buf names = {0};
    for (size_t i = 0; i < header->n_filled && names.length < 300; i++)
        if (*header->fields[i])
            buf_printf(&names, "%s\"%.60s\"", names.length ? ", " : "", header->fields[i]);
    return FAIL(error, EINVAL, "line %zu: there is no column \"%.100s\"; the header has %s%s",
                header->line, name, buf_text(&names), names.length < 300 ? "" : ", ...");
}

int header_find(struct input_table *table, const char *text, struct records *records,
                struct place *places, struct error *error)
{
    find_line(table, text, records);
    int result = records_next(records, error);
    if (result < 0)
        return result;
    if (!result || !records->n_filled)
        return FAIL(error, EINVAL, "the table is empty");
    for (size_t i = 0; i < table->n_columns; i++) {
        struct column *column = &table->columns[i];
        places[i] = find_place(records, column->name);
        if (places[i].field == NO_FIELD && !column->optional)
            return unknown_column(records, column->name, error);
        if (places[i].twin != NO_FIELD)
            add_note(&table->notes, "%s is a duplicate: two columns have that name and are equal",
                     column->name);
    }
    return 0;
}
