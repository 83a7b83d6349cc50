#include "cli/client/url.h"

#include <ctype.h>

void url_add_escaped(struct buf *url, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < 0x80 && (isalnum(*at) || strchr("-._~", *at)))
            buf_putc(url, (char)*at);
        else
            buf_printf(url, "%%%02X", *at);
    }
}

void url_add_path(struct buf *url, const char *before, const char *name, const char *after)
{
    buf_puts(url, before);
    url_add_escaped(url, name);
    buf_puts(url, after);
}

void url_add_parameter(struct buf *url, const char *name, const char *value)
{
    if (!value)
        return;
    buf_printf(url, "%c%s=", strchr(buf_text(url), '?') ? '&' : '?', name);
    url_add_escaped(url, value);
}
