/* The lines of a definition file, as any editor saves them. */
#pragma once

#include "lib/util/error.h"

#define DEFINITION_FILE_LIMIT ((size_t)8 << 20)
#define FIELD_LIMIT 128

struct lines {
    char *text; /* a copy, which is cut up */
    char *rest;
    int number; /* of the line last given */
};

/* Drops a byte-order mark. Fails, naming `file`, on what is not 8-bit text. */
int lines_open(struct lines *lines, const char *file, const char *data, size_t size,
               struct error *error);

/* The next line that is neither empty nor a # comment, trimmed and writable; NULL at the end. */
char *lines_next(struct lines *lines);
void lines_close(struct lines *lines);
#define AUTO_LINES __attribute__((cleanup(lines_close)))

/* Cuts a line into its trimmed, unquoted fields, leaving out the empty ones. The separator is the
 * first comma, semicolon or tab. Gives their number, or -E2BIG. */
int fields_split(char *line, char *fields[FIELD_LIMIT]);
