#include "lib/events/text_lines.h"

#include "lib/util/alloc.h"
#include "lib/util/text.h"

int lines_open(struct lines *lines, const char *file, const char *data, size_t size,
               struct error *error)
{
    if (memchr(data, '\0', size))
        return FAIL(error, EINVAL, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8", file);
    *lines = (struct lines){.text = xstrndup(data, size)};
    lines->rest = lines->text + (text_after(lines->text, "\xef\xbb\xbf") ? 3 : 0);
    for (char *space = lines->rest; (space = strchr(space, '\xc2')); space++)
        if (space[1] == '\xa0')
            space[0] = space[1] = ' ';
    return 0;
}

char *lines_next(struct lines *lines)
{
    while (*lines->rest) {
        char *line = lines->rest, *end = line + strcspn(line, "\r\n");
        lines->rest = end + (text_after(end, "\r\n") ? 2 : *end != '\0');
        lines->number++;
        *end = '\0';
        line = text_trim(line);
        if (*line && line[*line == '"'] != '#')
            return line;
    }
    return NULL;
}

void lines_close(struct lines *lines)
{
    free(TAKE(lines->text));
}

static char find_separator(const char *line)
{
    const char *first = line + strcspn(line, ",;\t"), *next = first + strspn(first, " \t");
    /* A tab that only pads a column is not the separator. */
    return *next == ',' || *next == ';' ? *next : *first;
}

/* Cuts off the field at *rest and moves on; *rest becomes NULL after the last. */
static char *cut_field(char **rest, char separator)
{
    char *field = *rest + strspn(*rest, separator == '\t' ? " " : " \t");
    char *from = field, *to = field;
    if (*from == '"' || *from == '\'') {
        for (char quote = *from++; *from; *to++ = *from++)
            if (*from == quote && *++from != quote)
                break;
    }
    while (*from && *from != separator)
        *to++ = *from++;
    *rest = *from ? from + 1 : NULL;
    *to = '\0';
    return text_trim(field);
}

int fields_split(char *line, char *fields[FIELD_LIMIT])
{
    int count = 0;
    for (char separator = find_separator(line); line;) {
        char *field = cut_field(&line, separator);
        if (*field && count == FIELD_LIMIT)
            return -E2BIG;
        if (*field)
            fields[count++] = field;
    }
    return count;
}
