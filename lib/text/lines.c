#include "lib/text/lines.h"

#include <stdarg.h>
#include <wchar.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define PARAGRAPH_WIDTH 80

void print_line(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);
    AUTO_BUF struct buf safe = {0};
    text_add_printable(&safe, text);
    fprintf(out, "%s\n", buf_text(&safe));
}

void print_wrapped(FILE *out, const char *lead, const char *text)
{
    AUTO_BUF struct buf safe = {0};
    text_add_printable(&safe, text);
    size_t margin = display_width(lead), column = margin;
    fputs(lead, out);
    for (char *rest = safe.data; rest;) {
        const char *word = strsep(&rest, " ");
        size_t width = display_width(word);
        if (column > margin && column + 1 + width > PARAGRAPH_WIDTH) {
            fprintf(out, "\n%*s", (int)margin, "");
            column = margin;
        }
        fprintf(out, "%s%s", column > margin ? " " : "", word);
        column += width + (column > margin);
    }
    fputc('\n', out);
}

/* The width of the character at *text, which it steps over. */
static size_t step(const char **text)
{
    wchar_t character;
    size_t length =
        (unsigned char)**text < 0x80 ? 0 : mbrtowc(&character, *text, 4, &(mbstate_t){0});
    if (length == 0 || length > 4) {
        (*text)++;
        return 1;
    }
    *text += length;
    int width = wcwidth(character);
    return width < 0 ? 1 : (size_t)width;
}

size_t display_width(const char *text)
{
    size_t width = 0;
    while (*text)
        width += step(&text);
    return width;
}

size_t display_prefix(const char *text, size_t columns)
{
    const char *end = text, *next = text;
    for (size_t width = 0; *next && (width += step(&next)) <= columns;)
        end = next;
    return (size_t)(end - text);
}
