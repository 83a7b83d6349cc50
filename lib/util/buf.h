/* A growing byte buffer. A zeroed one is empty; once written to, `data` ends in a NUL. */
#pragma once

#include "lib/util/base.h"

struct buf {
    char *data;
    size_t length;
    size_t capacity;
};

/* Room for `extra` more bytes and a NUL, at the end; the caller adds to `length`. */
char *buf_reserve(struct buf *buf, size_t extra);
void buf_add(struct buf *buf, const void *data, size_t length);
void buf_puts(struct buf *buf, const char *text);
void buf_putc(struct buf *buf, char c);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF(2, 3);

/* The text so far; "" when empty. */
const char *buf_text(const struct buf *buf);

/* Hands the text (never NULL) to the caller and leaves the buffer empty. */
char *buf_take(struct buf *buf);

/* Empties the buffer and keeps its memory. */
void buf_clear(struct buf *buf);
void buf_release(struct buf *buf);

#define AUTO_BUF __attribute__((cleanup(buf_release)))
