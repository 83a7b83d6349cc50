/* StarPU's bus calibration files: a comment, then a square of numbers padded with nan. */
#include <ctype.h>
#include <strings.h>

#include "lib/analysis/bandwidth.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

/* StarPU skips padding beyond the size that it was built for, but mishandles a file that is
 * smaller, and drops the last cell of each row. */
#define PADDED_SIZE 32

/* Padding is left out of `rows` and `columns`. */
struct grid {
    struct bandwidth *cells; /* in its first table */
    size_t rows, columns;
    size_t lines;        /* of cells, padding included */
    bool comma_is_free;  /* something else separates the cells */
    bool decimal_commas; /* one was seen that cannot group thousands */
    char doubtful[8];    /* a cell whose comma could do either */
};

static void grid_release(struct grid *grid)
{
    bandwidth_free(grid->cells);
}

static bool read_decimal_comma(const char *text, struct grid *grid, double *value)
{
    AUTO_FREE char *copy = xstrdup(text);
    char *comma = strchr(copy, ',');
    if (!comma)
        return false;
    *comma = '.';
    if (*copy != '0' && comma - copy <= 3 && strlen(comma) == 4)
        snprintf(grid->doubtful, sizeof(grid->doubtful), "%.7s", text);
    else
        grid->decimal_commas = true;
    return text_to_double(copy, value);
}

static int read_cell(char *text, struct grid *grid, double *value, struct error *error)
{
    text = text_trim(text);
    size_t length = strlen(text);
    if (length >= 2 && *text == '"' && text[length - 1] == '"') {
        text[length - 1] = '\0';
        text++;
    }
    *value = NAN;
    if (!*text || !strcasecmp(text + (*text == '-'), "nan"))
        return 0;
    if ((text_to_double(text, value) || read_decimal_comma(text, grid, value)) && *value >= 0)
        return 0;
    AUTO_BUF struct buf shown = {0};
    text_add_printable(&shown, text);
    return FAIL(error, EINVAL,
                "\"%.40s\" is not a figure; expected a number such as 6030.99 or nan, and # "
                "before a comment",
                buf_text(&shown));
}

/* StarPU writes tabs. A spreadsheet may have made them semicolons or commas, an editor spaces. */
static int read_row(char *line, struct grid *grid, struct error *error)
{
    const char *separator = strchr(line, '\t')                          ? "\t"
                            : strchr(line, ';')                         ? ";"
                            : strchr(line, ',') && !grid->comma_is_free ? ","
                                                                        : " ";
    grid->comma_is_free |= *separator == '\t' || *separator == ';';
    size_t row = grid->lines++, column = 0;
    for (char *text; (text = strsep(&line, separator));) {
        if (!*text && *separator == ' ')
            continue;
        double value;
        int result = read_cell(text, grid, &value, error);
        if (result < 0)
            return result;
        if (!isnan(value)) {
            if (MAX(row, column) >= BANDWIDTH_NODE_LIMIT)
                return FAIL(error, EINVAL, "more than %d memory nodes", BANDWIDTH_NODE_LIMIT);
            *bandwidth_cell(grid->cells, 0, row, column) = value > 0 ? value : NAN;
            grid->rows = row + 1;
            grid->columns = MAX(grid->columns, column + 1);
        }
        column++;
    }
    return 0;
}

/* A single letter is more likely a slip, and skipping its row would shift all the others. */
static bool starts_with_word(const char *text)
{
    size_t letters = 0;
    while (isalpha((unsigned char)text[letters]) || (unsigned char)text[letters] >= 0x80)
        letters++;
    bool figure = letters == 3 && (!strncasecmp(text, "nan", 3) || !strncasecmp(text, "inf", 3));
    return letters >= 2 && !figure;
}

static int read_grid(const char *text, struct grid *grid, struct error *error)
{
    const char *after_mark = text_after(text, "\xEF\xBB\xBF");
    AUTO_FREE char *copy = xstrdup(after_mark ? after_mark : text);
    const char *newline = strchr(copy, '\n') ? "\n" : "\r";
    grid->cells = bandwidth_new(BANDWIDTH_NODE_LIMIT);
    size_t number = 0;
    for (char *rest = copy, *line; (line = strsep(&rest, newline));) {
        number++;
        const char *first = line + strspn(line, " \t\r;,\"");
        bool title = !grid->lines && starts_with_word(first);
        if (*first && *first != '#' && !title && read_row(line, grid, error) < 0)
            return FAIL(error, EINVAL, "line %zu: %s", number, error ? error->text : "");
    }
    if (!grid->rows)
        return FAIL(error, EINVAL, "it holds no figures in rows without labels");
    if (*grid->doubtful && !grid->decimal_commas)
        return FAIL(error, EINVAL,
                    "the comma in \"%s\" may mark decimals or thousands; use a decimal point",
                    grid->doubtful);
    if (grid->rows < grid->columns)
        return FAIL(error, EINVAL,
                    "it has %zu columns of figures but only %zu rows; is it cut short, or does a "
                    "row start with # or a word?",
                    grid->columns, grid->rows);
    return 0;
}

static void copy_grid(const struct grid *grid, struct bandwidth *matrix, enum bandwidth_table table)
{
    for (size_t row = 0; row < matrix->count; row++)
        memcpy(bandwidth_cell(matrix, table, row, 0), bandwidth_cell(grid->cells, 0, row, 0),
               matrix->count * sizeof(double));
}

int starpu_read_bandwidth(const char *text, struct bandwidth **matrix, struct error *error)
{
    __attribute__((cleanup(grid_release))) struct grid grid = {0};
    int result = read_grid(text, &grid, error);
    if (result < 0)
        return result;
    *matrix = bandwidth_new(MAX(grid.rows, grid.columns));
    copy_grid(&grid, *matrix, TABLE_ALL_THREADS);
    return 0;
}

int starpu_read_latency(const char *text, struct bandwidth *matrix, struct error *error)
{
    __attribute__((cleanup(grid_release))) struct grid grid = {0};
    int result = read_grid(text, &grid, error);
    if (result < 0)
        return result;
    if (MAX(grid.rows, grid.columns) != matrix->count)
        return FAIL(error, EINVAL, "it has %zu memory nodes, but the bandwidth file has %zu",
                    MAX(grid.rows, grid.columns), matrix->count);
    copy_grid(&grid, matrix, TABLE_LATENCY);
    return 0;
}

void starpu_write(const struct bandwidth *matrix, enum bandwidth_table table, struct buf *out)
{
    size_t size = MAX(PADDED_SIZE, matrix->count + 1);
    buf_puts(out, "# ");
    for (size_t to = 0; to < size; to++)
        buf_printf(out, "to %zu\t\t", to);
    for (size_t from = 0; from < size; from++)
        for (size_t to = 0; to < size; to++) {
            bool inside = MAX(from, to) < matrix->count;
            double value = inside ? *bandwidth_cell(matrix, table, from, to) : NAN;
            buf_putc(out, to ? '\t' : '\n');
            if (!isnan(value))
                buf_printf(out, "%.15g", value);
            else
                buf_puts(out, inside && from == to ? "0" : "nan");
        }
    buf_putc(out, '\n');
}
