#include "lib/text/text_table.h"

#include <stdarg.h>

#include "lib/text/figures.h"
#include "lib/text/lines.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

void table_column(struct table *table, const char *heading, bool right)
{
    *APPEND(table->right, table->n_columns) = right;
    table_cell(table, heading);
}

void table_columns(struct table *table, const char *headings)
{
    AUTO_FREE char *copy = xstrdup(headings);
    for (char *rest = copy; rest;) {
        const char *heading = strsep(&rest, "\t");
        table_column(table, heading + (*heading == '>'), *heading == '>');
    }
}

void table_cell(struct table *table, const char *text)
{
    struct buf safe = {0};
    text_add_printable(&safe, text ? text : "-");
    size_t column = table->n_cells % table->n_columns;
    bool may_cut = table->cell_limit && column + 1 < table->n_columns;
    if (may_cut && display_width(buf_text(&safe)) > table->cell_limit) {
        safe.length = display_prefix(buf_text(&safe), table->cell_limit - 1);
        buf_puts(&safe, "~");
    }
    *APPEND(table->cells, table->n_cells) = (struct table_cell){xstrdup(buf_text(&safe)), NAN};
    buf_release(&safe);
}

void table_cellf(struct table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);
    table_cell(table, text);
}

void table_energy_cell(struct table *table, double joules, const char *remark)
{
    table_cell(table, isfinite(joules) ? remark : NULL);
    table->cells[table->n_cells - 1].joules = isfinite(joules) ? joules : NAN;
}

void table_end_row(struct table *table)
{
    while (table->n_cells % table->n_columns)
        table_cell(table, "");
}

void table_drop_if_missing(struct table *table, const char *heading)
{
    size_t width = table->n_columns, column = 0, kept = 0;
    while (column < width && !streq(table->cells[column].text, heading))
        column++;
    if (column == width)
        return;
    for (size_t i = column + width; i < table->n_cells; i += width)
        if (!streq(table->cells[i].text, "-"))
            return;
    for (size_t i = 0; i < table->n_cells; i++)
        if (i % width == column)
            free(table->cells[i].text);
        else
            table->cells[kept++] = table->cells[i];
    table->n_cells = kept;
    memmove(table->right + column, table->right + column + 1,
            (--table->n_columns - column) * sizeof(*table->right));
}

struct table_column {
    size_t width;
    double most_j;
};

static char *cell_text(const struct table_cell *cell, const struct table_column *column)
{
    if (isnan(cell->joules))
        return xstrdup(cell->text);
    return xasprintf("%s%s", show_energy_among(cell->joules, column->most_j).text, cell->text);
}

static void print_row(const struct table *table, size_t first, const struct table_column *columns,
                      FILE *out)
{
    size_t owed = 0; /* written only once text follows, so that no line ends in spaces */
    fputs(table->indent ? table->indent : "", out);
    for (size_t i = 0; i < table->n_columns && first + i < table->n_cells; i++) {
        AUTO_FREE char *cell = cell_text(&table->cells[first + i], &columns[i]);
        size_t padding = columns[i].width - display_width(cell);
        owed += table->right[i] ? padding : 0;
        if (*cell) {
            fprintf(out, "%*s%s", (int)owed, "", cell);
            owed = 0;
        }
        owed += (table->right[i] ? 0 : padding) + 2;
    }
    fputc('\n', out);
}

void table_print(const struct table *table, FILE *out)
{
    AUTO_FREE struct table_column *columns = xcalloc(table->n_columns, sizeof(*columns));
    for (size_t i = 0; i < table->n_cells; i++)
        if (table->cells[i].joules > columns[i % table->n_columns].most_j)
            columns[i % table->n_columns].most_j = table->cells[i].joules;
    bool headed = false;
    for (size_t i = 0; i < table->n_cells; i++) {
        struct table_column *column = &columns[i % table->n_columns];
        AUTO_FREE char *text = cell_text(&table->cells[i], column);
        size_t own = display_width(text);
        column->width = MAX(column->width, own);
        headed |= i < table->n_columns && *text;
    }
    for (size_t i = headed ? 0 : table->n_columns; i < table->n_cells; i += table->n_columns)
        print_row(table, i, columns, out);
}

void table_release(struct table *table)
{
    for (size_t i = 0; i < table->n_cells; i++)
        free(table->cells[i].text);
    free(table->cells);
    free(table->right);
    *table = (struct table){0};
}
