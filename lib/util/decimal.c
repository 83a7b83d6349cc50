#include "lib/util/decimal.h"

/* The last `decimals` of the digits go after a point. */
static void add_decimal(struct buf *out, bool negative, uint64_t digits, int decimals)
{
    char text[32], *end = text + sizeof(text), *at = end;
    for (int place = 0; digits || place <= decimals; place++, digits /= 10) {
        if (place && place == decimals)
            *--at = '.';
        *--at = (char)('0' + digits % 10);
    }
    if (negative)
        *--at = '-';
    buf_add(out, at, (size_t)(end - at));
}

void decimal_add_integer(struct buf *out, int64_t value)
{
    add_decimal(out, value < 0, value < 0 ? -(uint64_t)value : (uint64_t)value, 0);
}

bool decimal_add_real(struct buf *out, double value, bool exact)
{
    double size = fabs(value), scale = 10;
    if (size >= 1e14 || (size < 1e-4 && size != 0))
        return false;
    int decimals = 1;
    for (; size != 0 && size * scale < 1e14; scale *= 10)
        decimals++;
    double scaled = size * scale;
    uint64_t digits = (uint64_t)(scaled + 0.5);
    /* A product that was itself rounded to a half may have come from either side. */
    bool tie = (double)digits - scaled == 0.5;
    if (tie || (exact && (double)digits / scale != size))
        return false;
    for (; decimals > 1 && digits % 10 == 0; digits /= 10)
        decimals--;
    add_decimal(out, signbit(value), digits, decimals);
    return true;
}
