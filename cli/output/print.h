/* Writing for people and for programs. main() checks standard output for failed writes at the
 * end, so a subcommand need not. */
#pragma once

#include "lib/util/error.h"
#include "lib/util/json.h"

#define JSON_PRINTED (JSON_STYLE | JSON_INDENT(2) | JSON_ENCODE_ANY)

/* As json_dumps(), with every character outside printable ASCII escaped. The caller frees it. */
char *printable_json(const json_t *value, size_t flags);

/* Indented, in ASCII alone, with a final newline. */
void print_json(FILE *out, const json_t *value);

/* One line, made safe for a terminal as a whole; the newline is added. */
void print_line(FILE *out, const char *format, ...) PRINTF(2, 3);

/* A safe paragraph, broken between words, that starts with `lead` and hangs below its end. */
void print_wrapped(FILE *out, const char *lead, const char *text);

/* Lines of CSV or JSON: as they are for a file or pipe, and made safe for a terminal. */
void print_data(FILE *out, const char *text);

/* Closes a file that was written to, and says if any write failed. */
int print_close(FILE *out, const char *name, struct error *error);

/* The terminal columns that printable UTF-8 takes, and how many of its bytes fit in `columns`. */
size_t display_width(const char *text);
size_t display_prefix(const char *text, size_t columns);
