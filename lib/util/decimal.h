/* Numbers as text, several times as fast as printf(). */
#pragma once

#include "lib/util/buf.h"

void decimal_add_integer(struct buf *out, int64_t value);

/* Rounds to 15 digits, and always has a point. False, with nothing added, if it needs an exponent,
 * or with `exact` if those digits would not give the value back. */
bool decimal_add_real(struct buf *out, double value, bool exact);
