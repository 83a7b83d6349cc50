/* Lines and paragraphs that are safe on a terminal. All of lib/text/ writes only to the stream that
 * it is given, which in the daemon is a buffer. */
#pragma once

#include "lib/util/base.h"

/* One line, made safe for a terminal as a whole; the newline is added. */
void print_line(FILE *out, const char *format, ...) PRINTF(2, 3);

/* A safe paragraph, broken between words, that starts with `lead` and hangs below its end. */
void print_wrapped(FILE *out, const char *lead, const char *text);

/* The terminal columns that printable UTF-8 takes, and how many of its bytes fit in `columns`. */
size_t display_width(const char *text);
size_t display_prefix(const char *text, size_t columns);
