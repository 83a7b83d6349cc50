/* Lossless coding of one series of 64-bit integers, and of single integers. */
#pragma once

#include "lib/util/buf.h"

/* Bytes being read. A read past the end, or of nonsense, gives 0 or "" and sets `bad`. */
struct cursor {
    const uint8_t *at, *end;
    bool bad;
};

/* Small numbers of either sign become small unsigned ones. */
static inline uint64_t zigzag(uint64_t value)
{
    return value * 2 ^ (0 - (value >> 63));
}

static inline uint64_t unzigzag(uint64_t code)
{
    return code >> 1 ^ (0 - (code & 1));
}

static inline int bit_length(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

/* Sums wrap round, so that no input is an overflow. */
static inline int64_t add_wrapping(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

void varint_put(struct buf *out, uint64_t value);
uint64_t varint_get(struct cursor *in);

/* Text up to a NUL, in place. */
const char *cursor_text(struct cursor *in);

/* Appends `count` items, each a value or one of lib/samples/sample.h's marks, as whole bytes. */
void codec_encode(const int64_t *items, size_t count, struct buf *out);

/* False if the bytes do not hold that many. */
bool codec_decode(const uint8_t *data, size_t size, int64_t *items, size_t count);
