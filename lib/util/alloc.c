#include "lib/util/alloc.h"

#include <stdarg.h>

static void *must(void *pointer)
{
    if (!pointer)
        abort();
    return pointer;
}

void *xcalloc(size_t count, size_t size)
{
    return must(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xrealloc(void *items, size_t count, size_t size)
{
    return must(reallocarray(items, MAX(count, 1), MAX(size, 1)));
}

double *missing_figures(size_t count)
{
    double *figures = xcalloc(count, sizeof(double));
    for (size_t i = 0; i < count; i++)
        figures[i] = NAN;
    return figures;
}

void *xmemdup(const void *items, size_t count, size_t size)
{
    void *copy = xrealloc(NULL, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

char *xstrndup(const char *text, size_t length)
{
    return must(strndup(text, length));
}

char *xvasprintf(const char *format, va_list args)
{
    char *text;
    return must(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    return text;
}

char *xstrdup(const char *text)
{
    return text ? must(strdup(text)) : NULL;
}

void replace_string(char **slot, const char *text)
{
    char *copy = xstrdup(text);
    free(*slot);
    *slot = copy;
}

void *grow_array(void *items, size_t count, size_t size)
{
    /* The capacity is the next power of two, so it need not be stored. */
    if ((count & (count - 1)) == 0)
        items = xrealloc(items, count ? 2 * count : 1, size);
    memset((char *)items + count * size, 0, size);
    return items;
}

void *copy_array(const void *items, size_t count, size_t size)
{
    size_t capacity = 1;
    while (capacity < count)
        capacity *= 2;
    return count ? memcpy(xrealloc(NULL, capacity, size), items, count * size) : NULL;
}
