#include "cli/output/print.h"

#include "lib/util/alloc.h"
#include "lib/util/text.h"

/* DEL is the one control character that Jansson writes as it is. */
static int add_json(const char *data, size_t size, void *text)
{
    for (size_t i = 0; i < size; i++)
        if (data[i] == 0x7f)
            buf_puts(text, "\\u007f");
        else
            buf_putc(text, data[i]);
    return 0;
}

char *printable_json(const json_t *value, size_t flags)
{
    struct buf text = {0};
    json_dump_callback(value, add_json, &text, flags | JSON_ENSURE_ASCII);
    return buf_take(&text);
}

void print_json(FILE *out, const json_t *value)
{
    AUTO_FREE char *text = printable_json(value, JSON_PRINTED);
    fputs(text, out);
    fputc('\n', out);
}

void print_data(FILE *out, const char *text)
{
    if (!isatty(fileno(out))) {
        fputs(text, out);
        return;
    }
    while (*text) {
        size_t length = strcspn(text, "\n");
        AUTO_FREE char *line = xstrndup(text, length - (length && text[length - 1] == '\r'));
        print_line(out, "%s", line);
        text += length + (text[length] != '\0');
    }
}

int print_close(FILE *out, const char *name, struct error *error)
{
    bool failed_earlier = ferror(out);
    if (fclose(out) != 0)
        return FAIL(error, errno, "cannot write %s: %s", name, strerror(errno));
    return failed_earlier ? FAIL(error, EIO, "cannot write all of %s", name) : 0;
}
