#include "cli/output/csv_pages.h"

#include "cli/output/print.h"
#include "lib/util/alloc.h"
#include "lib/util/csv.h"

/* Cells are passed on as they are, with their quotes. */
static struct csv_cell next_cell(const char **at)
{
    return csv_read_cell(at, &(struct csv_dialect){',', "\"", ""}, NULL);
}

/* A page's rows, and the place in the joined table of each of its columns. */
struct reader {
    const char *at;
    size_t *places, n_places;
};

static void reader_release(struct reader *reader)
{
    free(reader->places);
}
#define AUTO_READER __attribute__((cleanup(reader_release)))

/* Adds the page's columns to `columns`, where they are new. */
static struct reader read_header(const char *page, json_t *columns)
{
    struct reader reader = {page};
    for (struct csv_cell cell = {0}; !cell.last;) {
        cell = next_cell(&reader.at);
        AUTO_FREE char *name = xstrndup(cell.raw, cell.length);
        if (!json_object_get(columns, name))
            json_object_set_new_nocheck(columns, name,
                                        json_integer((json_int_t)json_object_size(columns)));
        *APPEND(reader.places, reader.n_places) =
            (size_t)json_integer_value(json_object_get(columns, name));
    }
    return reader;
}

/* Puts the next row's cells in their places; false after the last row. */
static bool read_row(struct reader *reader, struct csv_cell *row)
{
    if (!*reader->at)
        return false;
    struct csv_cell cell = {0};
    for (size_t i = 0; i < reader->n_places || !cell.last; i++) {
        cell = cell.last ? (struct csv_cell){"", 0, true} : next_cell(&reader->at);
        if (i < reader->n_places)
            row[reader->places[i]] = cell;
    }
    return true;
}

int csv_pages_add(struct csv_pages *pages, const char *page, struct error *error)
{
    if (!*page)
        return 0;
    if (!pages->columns)
        pages->columns = json_object();
    AUTO_READER struct reader reader = read_header(page, pages->columns);
    while (*reader.at)
        pages->rows += next_cell(&reader.at).last;
    if (pages->latest.length) {
        if (!pages->earlier)
            pages->earlier = tmpfile();
        if (!pages->earlier ||
            !fwrite(pages->latest.data, pages->latest.length + 1, 1, pages->earlier) ||
            fflush(pages->earlier) != 0)
            return FAIL(error, errno, "cannot write a temporary file: %s", strerror(errno));
    }
    buf_clear(&pages->latest);
    buf_puts(&pages->latest, page);
    return 0;
}

static void print_page(const char *page, json_t *columns, FILE *out)
{
    AUTO_READER struct reader reader = read_header(page, columns);
    size_t width = json_object_size(columns);
    AUTO_FREE struct csv_cell *row = xcalloc(width, sizeof(*row));
    AUTO_BUF struct buf text = {0};
    while (read_row(&reader, row)) {
        for (size_t i = 0; i < width; i++) {
            buf_add(&text, row[i].raw ? row[i].raw : "", row[i].length);
            buf_putc(&text, i + 1 < width ? ',' : '\n');
        }
    }
    print_data(out, buf_text(&text));
}

int csv_pages_print(struct csv_pages *pages, FILE *out, struct error *error)
{
    if (!pages->columns)
        return 0;
    AUTO_BUF struct buf header = {0};
    const char *name;
    json_t *place;
    json_object_foreach (pages->columns, name, place)
        buf_printf(&header, "%s%s", json_integer_value(place) ? "," : "", name);
    buf_putc(&header, '\n');
    print_data(out, header.data);
    if (pages->earlier) {
        rewind(pages->earlier);
        AUTO_FREE char *page = NULL;
        for (size_t size = 0; getdelim(&page, &size, '\0', pages->earlier) > 0;)
            print_page(page, pages->columns, out);
        if (ferror(pages->earlier))
            return FAIL(error, errno, "cannot read a temporary file: %s", strerror(errno));
    }
    print_page(pages->latest.data, pages->columns, out);
    return 0;
}

char *csv_pages_last(const struct csv_pages *pages, const char *column)
{
    const json_t *place = json_object_get(pages->columns, column);
    if (!place)
        return NULL;
    AUTO_READER struct reader reader = read_header(pages->latest.data, pages->columns);
    AUTO_FREE struct csv_cell *row = xcalloc(json_object_size(pages->columns), sizeof(*row));
    while (read_row(&reader, row))
        continue;
    struct csv_cell cell = row[json_integer_value(place)];
    return cell.raw ? xstrndup(cell.raw, cell.length) : NULL;
}

void csv_pages_release(struct csv_pages *pages)
{
    json_decref(pages->columns);
    buf_release(&pages->latest);
    if (pages->earlier)
        fclose(pages->earlier);
    *pages = (struct csv_pages){0};
}
