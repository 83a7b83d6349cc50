#include "lib/util/csv.h"

#include "lib/util/text.h"

/* Gives what follows the closing quote, or NULL if there is none. */
static const char *read_quoted(const char *at, struct buf *text)
{
    for (char quote = *at++; *at; at++) {
        if (*at == quote && *++at != quote)
            return at;
        if (text)
            buf_putc(text, *at);
    }
    return NULL;
}

struct csv_cell csv_read_cell(const char **at, const struct csv_dialect *dialect, struct buf *text)
{
    const char *start = *at + strspn(*at, dialect->padding);
    const char *rest = *start && strchr(dialect->quotes, *start) ? read_quoted(start, text) : start;
    struct csv_cell cell = {start, .unclosed = !rest};
    if (!rest)
        rest = start + strlen(start);

    const char stops[] = {'\r', '\n', dialect->separator, '\0'};
    const char *end = rest + strcspn(rest, stops);
    if (text)
        buf_add(text, rest, (size_t)(end - rest));
    cell.length = (size_t)(end - start);
    cell.last = !*end || *end != dialect->separator;
    *at = end + (text_after(end, "\r\n") ? 2 : *end != '\0');
    return cell;
}
