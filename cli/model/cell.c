#include "cli/model/cell.h"

#include <ctype.h>
#include <strings.h>

#include "lib/util/text.h"

#define MAX_DIGITS 120

/* The sums of squares that a fit takes must stay finite. */
#define LARGEST 1e100

struct scan {
    char digits[MAX_DIGITS + 16];
    size_t length;
    size_t n_marks;
    char marks[MAX_DIGITS];    /* '.', ',' or ' ' for any mark that can only group */
    size_t places[MAX_DIGITS]; /* the digits before each */
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool means_missing(const char *text)
{
    static const char *const words[] = {"",
                                        "-",
                                        "--",
                                        "\u2013",
                                        "\u2014",
                                        "?",
                                        "NA",
                                        "N/A",
                                        "#N/A",
                                        "NaN",
                                        "-NaN",
                                        "null",
                                        "None",
                                        "<NA>",
                                        "<not counted>",
                                        "<not supported>"};
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return true;
    return false;
}

static const char *after_space(const char *text)
{
    static const char *const spaces[] = {" ", "'", "\u00a0", "\u202f", "\u2009", "\u2019"};
    const char *rest = NULL;
    for (size_t i = 0; *text && !rest && i < ARRAY_LEN(spaces); i++)
        rest = text_after(text, spaces[i]);
    return rest;
}

static const char *scan_digits(const char *text, struct scan *scan)
{
    while (scan->length < MAX_DIGITS && scan->n_marks < MAX_DIGITS) {
        if (is_digit(*text)) {
            scan->digits[scan->length++] = *text++;
            continue;
        }
        bool is_mark = *text == '.' || *text == ',';
        const char *rest = is_mark ? text + 1 : after_space(text);
        if (!rest || (!is_mark && !is_digit(*rest)))
            break;
        scan->places[scan->n_marks] = scan->length;
        scan->marks[scan->n_marks++] = is_mark ? *text : ' ';
        text = rest;
    }
    return text;
}

/* Whether the first `count` marks part `length` digits into thousands, or lakhs. */
static bool groups_thousands(const struct scan *scan, size_t count, size_t length)
{
    if (scan->places[0] < 1 || scan->places[0] > 3 || scan->digits[0] == '0')
        return false;
    for (size_t i = 0; i < count; i++) {
        size_t size = (i + 1 < count ? scan->places[i + 1] : length) - scan->places[i];
        if (scan->marks[i] != scan->marks[0] || (size != 3 && (size != 2 || i + 1 == count)))
            return false;
    }
    return true;
}

/* Sets the cell's type and mark, and gives the number of decimals. */
static size_t read_marks(const struct scan *scan, bool has_exponent, struct cell *cell)
{
    size_t count = scan->n_marks;
    cell->type = CELL_NUMBER;
    if (!count)
        return 0;
    char last = scan->marks[count - 1];
    size_t whole = scan->places[count - 1];
    if (last == ' ' || (count > 1 && last == scan->marks[0])) {
        if (!groups_thousands(scan, count, scan->length))
            cell->type = CELL_TEXT;
        if (last != ' ')
            cell->mark = last == '.' ? ',' : '.';
        return 0;
    }
    cell->mark = last;
    if (count > 1 && !groups_thousands(scan, count - 1, whole))
        cell->type = CELL_TEXT;
    else if (count == 1 && !has_exponent && groups_thousands(scan, 1, scan->length))
        cell->type = CELL_AMBIGUOUS;
    return scan->length - whole;
}

static bool is_unit(const char *text)
{
    if (!isalpha((unsigned char)*text) && *text != '%' && !((unsigned char)*text & 0x80))
        return false;
    return !strpbrk(text, "0123456789") && strcasecmp(text, "e") != 0;
}

/* strtod() alone would take half of the time of reading a large table. */
static double convert(struct scan *scan, long exponent)
{
    static const double tens[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                  1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    if (scan->length <= 15 && exponent <= 0 && exponent >= -15) {
        int64_t whole = 0;
        for (size_t i = 0; i < scan->length; i++)
            whole = 10 * whole + (scan->digits[i] - '0');
        return (double)whole / tens[-exponent];
    }
    char *end = scan->digits + scan->length;
    *end++ = 'e';
    *end++ = exponent < 0 ? '-' : '+';
    for (long place = 1000; place; place /= 10)
        *end++ = (char)('0' + labs(exponent) / place % 10);
    *end = '\0';
    return strtod(scan->digits, NULL);
}

struct cell cell_parse(const char *text)
{
    struct cell cell = {.type = CELL_TEXT, .value = NAN, .unit = ""};
    const char *minus = *text == '-'      ? text + 1
                        : is_digit(*text) ? NULL
                                          : text_after(text, "\u2212");
    struct scan scan;
    scan.length = scan.n_marks = 0;
    const char *rest = scan_digits(minus ? minus : text + (*text == '+'), &scan);
    if (!scan.length) {
        cell.type = means_missing(text) ? CELL_EMPTY : CELL_TEXT;
        return cell;
    }
    long exponent = 0;
    bool has_exponent =
        (*rest == 'e' || *rest == 'E') && is_digit(rest[1 + (rest[1] == '-' || rest[1] == '+')]);
    if (has_exponent) {
        char *end;
        exponent = strtol(rest + 1, &end, 10);
        exponent = MAX(MIN(exponent, 1000), -1000);
        rest = end;
    }
    cell.unit = after_space(rest) ? after_space(rest) : rest;
    double value = convert(&scan, exponent - (long)read_marks(&scan, has_exponent, &cell));
    cell.value = minus ? -value : value;
    if (value > LARGEST || (*cell.unit && !is_unit(cell.unit)))
        cell.type = CELL_TEXT;
    return cell;
}
