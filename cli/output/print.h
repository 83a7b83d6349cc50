/* Writing for people and for programs. main() checks standard output for failed writes at the
 * end, so a subcommand need not. */
#pragma once

#include "lib/text/lines.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

#define JSON_PRINTED (JSON_STYLE | JSON_INDENT(2) | JSON_ENCODE_ANY)

/* As json_dumps(), with every character outside printable ASCII escaped. The caller frees it. */
char *printable_json(const json_t *value, size_t flags);

/* Indented, in ASCII alone, with a final newline. */
void print_json(FILE *out, const json_t *value);

/* Lines of CSV or JSON: as they are for a file or pipe, and made safe for a terminal. */
void print_data(FILE *out, const char *text);

/* Closes a file that was written to, and says if any write failed. */
int print_close(FILE *out, const char *name, struct error *error);
