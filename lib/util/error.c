#include "lib/util/error.h"

#include <stdarg.h>

void error_format(struct error *error, const char *format, ...)
{
    if (!error)
        return;
    struct error fresh;
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.text, sizeof(fresh.text), format, args);
    va_end(args);
    *error = fresh;
}
