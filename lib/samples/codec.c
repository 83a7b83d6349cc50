/* Counters are noise around a level that changes now and then. The distance from a running mean
 * is half as variable as that from the last value, and a Rice code that follows its size comes
 * within a few tenths of a bit of the entropy. Every constant here is part of the file format. */
#include "lib/samples/codec.h"

#include <endian.h>

#include "lib/samples/sample.h"

enum { ESCAPE = 12, MEMORY_SHIFT = 3, WIDEST = 40, STATE_VALUE = 3 };

void varint_put(struct buf *out, uint64_t value)
{
    uint8_t *start = (uint8_t *)buf_reserve(out, 10), *at = start;
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    out->length += (size_t)(at - start);
}

uint64_t varint_get(struct cursor *in)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && in->at < in->end; shift += 7) {
        uint8_t byte = *in->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    in->bad = true;
    return 0;
}

const char *cursor_text(struct cursor *in)
{
    const char *text = (const char *)in->at;
    const uint8_t *end = in->at < in->end ? memchr(in->at, 0, (size_t)(in->end - in->at)) : NULL;
    if (!end) {
        in->bad = true;
        return "";
    }
    in->at = end + 1;
    return text;
}

/* Bits fill each byte from its lowest. */
struct bit_writer {
    uint8_t *at;
    uint64_t pending;
    int count;
};

struct bit_reader {
    const uint8_t *data;
    size_t size, position;
};

static inline uint64_t low_bits(uint64_t value, int count)
{
    return value & ((UINT64_C(1) << count) - 1);
}

/* Up to 56 bits; may touch the 8 bytes that follow. */
static inline void put_bits(struct bit_writer *out, uint64_t bits, int count)
{
    out->pending |= bits << out->count;
    out->count += count;
    memcpy(out->at, &(uint64_t){htole64(out->pending)}, 8);
    out->at += out->count / 8;
    out->pending >>= out->count & ~7;
    out->count &= 7;
}

/* The next 56 bits at least; zeros past the end. */
static inline uint64_t peek_bits(const struct bit_reader *in)
{
    uint64_t word = 0;
    size_t byte = in->position / 8;
    if (byte + 8 <= in->size)
        memcpy(&word, in->data + byte, 8);
    else if (byte < in->size)
        memcpy(&word, in->data + byte, in->size - byte);
    return le64toh(word) >> in->position % 8;
}

static inline uint64_t get_bits(struct bit_reader *in, int count)
{
    uint64_t bits = low_bits(peek_bits(in), count);
    in->position += (size_t)count;
    return bits;
}

/* Any number: 6 bits for its length less one, then its bits. */
static inline void put_number(struct bit_writer *out, uint64_t number)
{
    int length = bit_length(number | 1), low = MIN(length, 32);
    put_bits(out, (uint64_t)length - 1, 6);
    put_bits(out, low_bits(number, low), low);
    put_bits(out, number >> low, length - low);
}

static inline uint64_t get_number(struct bit_reader *in)
{
    int length = (int)get_bits(in, 6) + 1, low = MIN(length, 32);
    uint64_t number = get_bits(in, low);
    return number | get_bits(in, length - low) << low;
}

struct model {
    uint64_t mean;
    uint64_t spread; /* 2^MEMORY_SHIFT times the mean code */
};

static inline int rice_width(const struct model *model)
{
    uint64_t mean_code = model->spread >> MEMORY_SHIFT;
    return MIN(63 - __builtin_clzll((mean_code + mean_code / 4) | 1), WIDEST);
}

static inline void learn(struct model *model, uint64_t value, uint64_t code, int width)
{
    const uint64_t round_up = (1 << MEMORY_SHIFT) - 1;
    if (code >> width >= ESCAPE) {
        model->mean = value;
    } else {
        uint64_t step = ((code + 1) / 2 + round_up) >> MEMORY_SHIFT;
        uint64_t downward = 0 - (code & 1); /* no branch: the sign is noise */
        model->mean += (step ^ downward) - downward;
    }
    model->spread +=
        MIN(code, UINT64_C(32) << width) - ((model->spread + round_up) >> MEMORY_SHIFT);
}

static struct model first_model(uint64_t value, int length)
{
    return (struct model){value, (UINT64_C(3) << MEMORY_SHIFT << MIN(length, WIDEST)) / 4};
}

static int state_of(int64_t item)
{
    return sample_is_value(item) ? STATE_VALUE : (int)(item - SAMPLE_MISSING);
}

/* Stretches of one state: the state, a bit for "to the end", else the length. */
static void put_states(struct bit_writer *out, const int64_t *items, size_t count)
{
    for (size_t start = 0, end; start < count; start = end) {
        int state = state_of(items[start]);
        for (end = start + 1; end < count && state_of(items[end]) == state; end++)
            continue;
        put_bits(out, (uint64_t)state | (uint64_t)(end == count) << 2, 3);
        if (end == count)
            break;
        int length = 63 - __builtin_clzll(end - start); /* Elias's gamma code */
        put_bits(out, UINT64_C(1) << length, length + 1);
        put_bits(out, low_bits(end - start, length), length);
    }
}

/* Leaves 0 where a value belongs. */
static bool get_states(struct bit_reader *in, int64_t *items, size_t count)
{
    for (size_t start = 0; start < count;) {
        int state = (int)get_bits(in, 2);
        size_t stretch = count - start;
        if (!get_bits(in, 1)) {
            int length = __builtin_ctzll(peek_bits(in) | UINT64_C(1) << 31);
            in->position += (size_t)length + 1;
            stretch = (size_t)1 << length | get_bits(in, length);
        }
        if (stretch > count - start)
            return false;
        for (int64_t item = state == STATE_VALUE ? 0 : SAMPLE_MISSING + state; stretch--;)
            items[start++] = item;
    }
    return true;
}

/* The bit length of a typical code among the first few; -1 if all the values are the same. */
static int first_length(const int64_t *items, size_t count)
{
    int lengths = 0, seen = 0;
    bool varies = false;
    int64_t last = items[0];
    for (size_t i = 1; i < count && (seen < 6 || !varies); i++) {
        if (!sample_is_value(items[i]))
            continue;
        varies |= items[i] != last;
        lengths += bit_length(zigzag((uint64_t)items[i] - (uint64_t)last));
        seen++;
        last = items[i];
    }
    return varies ? MIN(lengths / seen, WIDEST) : -1;
}

static void put_values(struct bit_writer *out, const int64_t *items, size_t count)
{
    int length = first_length(items, count);
    put_number(out, zigzag((uint64_t)items[0]));
    put_bits(out, (uint64_t)length + 1, 6);
    if (length < 0)
        return;
    struct model model = first_model((uint64_t)items[0], length);
    for (size_t i = 1; i < count; i++) {
        if (!sample_is_value(items[i]))
            continue;
        uint64_t code = zigzag((uint64_t)items[i] - model.mean);
        int width = rice_width(&model);
        if (code >> width < ESCAPE) {
            int zeros = (int)(code >> width);
            put_bits(out, (low_bits(code, width) << 1 | 1) << zeros, zeros + 1 + width);
        } else {
            put_bits(out, 0, ESCAPE);
            put_number(out, code);
        }
        learn(&model, (uint64_t)items[i], code, width);
    }
}

static void get_values(struct bit_reader *in, int64_t *items, size_t count)
{
    uint64_t first = unzigzag(get_number(in));
    int length = (int)get_bits(in, 6) - 1;
    struct model model = first_model(first, MAX(length, 0));
    items[0] = (int64_t)first;
    for (size_t i = 1; i < count; i++) {
        if (items[i])
            continue;
        if (length < 0) {
            items[i] = (int64_t)first;
            continue;
        }
        uint64_t bits = peek_bits(in), code;
        int width = rice_width(&model), zeros = __builtin_ctzll(bits | 1 << ESCAPE);
        if (zeros < ESCAPE) {
            code = (uint64_t)zeros << width | low_bits(bits >> (zeros + 1), width);
            in->position += (size_t)zeros + 1 + (size_t)width;
        } else {
            in->position += ESCAPE;
            code = get_number(in);
        }
        uint64_t value = model.mean + unzigzag(code);
        items[i] = (int64_t)value;
        learn(&model, value, code, width);
    }
}

static size_t first_value(const int64_t *items, size_t count)
{
    size_t first = 0;
    while (first < count && !sample_is_value(items[first]))
        first++;
    return first;
}

/* Flattened, so that the bits in hand stay in registers. */
__attribute__((flatten)) void codec_encode(const int64_t *items, size_t count, struct buf *out)
{
    uint8_t *start = (uint8_t *)buf_reserve(out, count * 12 + 16);
    struct bit_writer writer = {.at = start};
    put_states(&writer, items, count);
    size_t first = first_value(items, count);
    if (first < count)
        put_values(&writer, items + first, count - first);
    out->length += (size_t)(writer.at - start) + (writer.count > 0);
}

__attribute__((flatten)) bool codec_decode(const uint8_t *data, size_t size, int64_t *items,
                                           size_t count)
{
    struct bit_reader reader = {data, size};
    if (!get_states(&reader, items, count))
        return false;
    size_t first = first_value(items, count);
    if (first < count)
        get_values(&reader, items + first, count - first);
    return (reader.position + 7) / 8 == size;
}
