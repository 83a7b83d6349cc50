#include "collectors/config_file.h"

#include <ctype.h>
#include <ini.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reader {
    setting_handler *handler;
    void *context;
    const char *path, *next;
    struct buf line;
    int number, failed_at;
    struct error *error;
};

/* inih would cut long lines, and take an indented one for part of the line above. So it gets
 * each line without its indent, and the value is taken from the whole line. */
static char *next_line(char *out, int size, void *context)
{
    struct reader *reader = context;
    if (!*reader->next || reader->failed_at)
        return NULL;
    const char *start = reader->next + strspn(reader->next, " \t");
    size_t length = strcspn(start, "\r\n");
    reader->next = start + length + (start[length] == '\r');
    reader->next += *reader->next == '\n';
    reader->number++;
    buf_clear(&reader->line);
    buf_add(&reader->line, start, length);
    snprintf(out, size, "%.*s\n", size - 3, reader->line.data);
    return out;
}

static char *value_of(char *line)
{
    char *value = text_trim(line + strcspn(line, "=:") + 1);
    char *quote = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    char *comment = quote ? quote : value;
    while (*comment &&
           !(strchr("#;", *comment) && (comment == value || strchr(" \t", comment[-1]))))
        comment++;
    *comment = '\0';
    value = text_trim(value);
    if (!quote || quote[1])
        return value;
    *quote = '\0';
    return value + 1;
}

static int on_setting(void *context, UNUSED const char *section, const char *name,
                      UNUSED const char *cut_value)
{
    struct reader *reader = context;
    AUTO_FREE char *origin = xasprintf("%s:%d: ", reader->path, reader->number);
    AUTO_FREE char *key = xstrdup(name);
    for (char *at = key; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    struct setting setting = {key, name, value_of(reader->line.data), origin};
    if (reader->handler(reader->context, &setting, reader->error) < 0)
        reader->failed_at = reader->number;
    return !reader->failed_at;
}

static size_t mark_length(const char *text)
{
    return text_after(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
}

int config_file_parse(const char *path, const struct buf *text, setting_handler *handler,
                      void *context, struct error *error)
{
    const char *start = buf_text(text);
    if (strlen(start) != text->length)
        return FAIL(error, EINVAL, "%s is not plain text (UTF-16?); save it as UTF-8", path);
    struct reader reader = {handler, context, path, start + mark_length(start), .error = error};
    int line = ini_parse_stream(next_line, &reader, on_setting, &reader);
    buf_release(&reader.line);
    if (line && line != reader.failed_at)
        return FAIL(error, EINVAL, "%s:%d: expected KEY = VALUE, or a comment after #", path, line);
    return line ? -EINVAL : 0;
}

const char *config_token_in(char *text)
{
    const char *token = text_trim(text + mark_length(text));
    for (const char *at = token; *at; at++)
        if (!isascii(*at) || !isgraph((unsigned char)*at))
            return NULL;
    return token;
}

char *config_site_certificate(const char *named, const char *file)
{
    if (named || !file)
        return xstrdup(named);
    const char *slash = strrchr(file, '/');
    AUTO_FREE char *beside = xasprintf("%.*ssite.pem", slash ? (int)(slash + 1 - file) : 0, file);
    return realpath(beside, NULL);
}
