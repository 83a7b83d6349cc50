#include "daemon/log.h"

#include <stdarg.h>

#include "lib/util/text.h"

void log_line(const char *line)
{
    AUTO_BUF struct buf out = {0};
    text_add_printable(&out, line);
    fprintf(stderr, "coretallyd: %s\n", buf_text(&out));
}

void log_printf(const char *format, ...)
{
    char line[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    log_line(line);
}
