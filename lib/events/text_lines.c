#include "lib/events/text_lines.h"

#include "lib/util/alloc.h"
#include "lib/util/csv.h"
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

int fields_split(char *line, char *fields[FIELD_LIMIT])
{
    char separator = find_separator(line);
    const struct csv_dialect dialect = {separator, "\"'", separator == '\t' ? " " : " \t"};
    AUTO_BUF struct buf text = {0};
    const char *at = line;
    int count = 0;
    for (bool last = false; !last; buf_clear(&text)) {
        /* Without its quotes a field is no longer than before, so it fits in its old place. */
        char *field = line + (at - line);
        last = csv_read_cell(&at, &dialect, &text).last;
        field = text_trim(memcpy(field, buf_text(&text), text.length + 1));
        if (*field && count == FIELD_LIMIT)
            return -E2BIG;
        if (*field)
            fields[count++] = field;
    }
    return count;
}
