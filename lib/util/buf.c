#include "lib/util/buf.h"

#include <stdarg.h>

#include "lib/util/alloc.h"

char *buf_reserve(struct buf *buf, size_t extra)
{
    if (!buf->data || buf->length + extra >= buf->capacity) {
        buf->capacity = MAX(2 * buf->capacity, buf->length + extra + 64);
        buf->data = xrealloc(buf->data, buf->capacity, 1);
        buf->data[buf->length] = '\0';
    }
    return buf->data + buf->length;
}

/* As buf_reserve(), without a call where there is room. */
static inline char *room_for(struct buf *buf, size_t extra)
{
    return buf->length + extra < buf->capacity ? buf->data + buf->length : buf_reserve(buf, extra);
}

void buf_add(struct buf *buf, const void *data, size_t length)
{
    char *end = room_for(buf, length);
    if (length)
        memcpy(end, data, length);
    end[length] = '\0';
    buf->length += length;
}

void buf_puts(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_putc(struct buf *buf, char c)
{
    char *end = room_for(buf, 1);
    end[0] = c;
    end[1] = '\0';
    buf->length++;
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    for (size_t wanted = 0;;) {
        char *end = buf_reserve(buf, wanted);
        size_t room = buf->capacity - buf->length;
        va_list args;
        va_start(args, format);
        int length = vsnprintf(end, room, format, args);
        va_end(args);
        wanted = MAX(length, 0);
        if (wanted < room) {
            buf->length += wanted;
            return;
        }
    }
}

const char *buf_text(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf)
{
    buf_reserve(buf, 0);
    char *text = buf->data;
    *buf = (struct buf){0};
    return text;
}

void buf_clear(struct buf *buf)
{
    buf->length = 0;
    if (buf->data)
        buf->data[0] = '\0';
}

void buf_release(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}
