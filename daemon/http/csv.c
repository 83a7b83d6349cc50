#include "daemon/http/csv.h"

#include "lib/util/alloc.h"
#include "lib/util/jsontext.h"
#include "lib/util/text.h"

static void add_text(struct buf *out, const char *text)
{
    AUTO_BUF struct buf printable = {0};
    text_add_printable_but(&printable, text, "\t\r\n");
    text_add_csv(out, buf_text(&printable));
}

struct table {
    json_t *indexes; /* column name -> its index, in the order of first sight */
    json_t *parents; /* the names under which some row has an object, as keys */
    struct buf name;
    json_t **cells; /* of the row in hand; NULL while columns are being gathered */
};

static void visit(struct table *table, json_t *object)
{
    size_t prefix = table->name.length;
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        table->name.length = prefix;
        buf_puts(&table->name, key);
        const char *name = table->name.data;
        if (json_is_object(value)) {
            if (!table->cells && json_object_size(value))
                json_object_set_new_nocheck(table->parents, name, json_true());
            buf_putc(&table->name, '.');
            visit(table, value);
            continue;
        }
        json_t *index = json_object_get(table->indexes, name);
        if (table->cells && index)
            table->cells[json_integer_value(index)] = value;
        else if (!table->cells && (!index || !json_is_null(value)))
            json_object_set_nocheck(table->indexes, name, json_boolean(!json_is_null(value)));
    }
    table->name.length = prefix;
}

/* Numbers the columns and writes their names. A null where other rows have an object is only the
 * absence of that object's members, and gets no column. */
static size_t add_header(struct buf *out, struct table *table)
{
    AUTO_JSON json_t *filled = table->indexes;
    table->indexes = json_object();
    json_int_t count = 0;
    const char *name;
    json_t *has_values;
    json_object_foreach (filled, name, has_values) {
        if (json_is_false(has_values) && json_object_get(table->parents, name))
            continue;
        if (count)
            buf_putc(out, ',');
        add_text(out, name);
        json_object_set_new_nocheck(table->indexes, name, json_integer(count++));
    }
    if (count)
        buf_putc(out, '\n');
    return count;
}

static bool is_plain_list(const json_t *list)
{
    size_t i;
    json_t *item;
    json_array_foreach (list, i, item) {
        const char *text = json_string_value(item);
        if (text ? !*text || strpbrk(text, " [") : !json_is_number(item))
            return false;
    }
    return true;
}

static void add_list(struct buf *out, const json_t *list)
{
    AUTO_BUF struct buf text = {0};
    if (is_plain_list(list)) {
        size_t i;
        json_t *item;
        json_array_foreach (list, i, item) {
            if (i)
                buf_putc(&text, ' ');
            if (json_is_string(item))
                buf_puts(&text, json_string_value(item));
            else
                jsontext_add(&text, item);
        }
    } else {
        jsontext_add(&text, list);
    }
    add_text(out, buf_text(&text));
}

static void add_cell(struct buf *out, const json_t *value)
{
    if (json_is_string(value))
        add_text(out, json_string_value(value));
    else if (json_is_array(value))
        add_list(out, value);
    else if (value && !json_is_null(value))
        jsontext_add(out, value);
}

static void add_rows(struct buf *out, struct table *table, const json_t *rows)
{
    size_t count = add_header(out, table);
    AUTO_FREE json_t **cells = xcalloc(count, sizeof(*cells));
    table->cells = cells;
    for (size_t row = 0; count && row < json_array_size(rows); row++) {
        memset(cells, 0, count * sizeof(*cells));
        visit(table, json_array_get(rows, row));
        for (size_t column = 0; column < count; column++) {
            add_cell(out, cells[column]);
            buf_putc(out, column + 1 < count ? ',' : '\n');
        }
    }
    table->cells = NULL;
}

static void table_release(struct table *table)
{
    json_decref(table->indexes);
    json_decref(table->parents);
    buf_release(&table->name);
}

void table_add_heading(struct buf *out, json_t *row)
{
    struct table table = {.indexes = json_object(), .parents = json_object()};
    visit(&table, row);
    add_header(out, &table);
    table_release(&table);
}

int table_add_csv(struct buf *out, const json_t *rows, struct error *error)
{
    struct table table = {.indexes = json_object(), .parents = json_object()};
    bool fits = true;
    for (size_t row = 0; fits && row < json_array_size(rows); row++) {
        visit(&table, json_array_get(rows, row));
        fits = json_object_size(table.indexes) <= TABLE_COLUMN_LIMIT;
    }
    if (fits)
        add_rows(out, &table, rows);
    table_release(&table);
    if (!fits)
        return FAIL(error, E2BIG,
                    "the table would have more than %d columns; ask for fewer rows, or for JSON",
                    TABLE_COLUMN_LIMIT);
    return 0;
}
