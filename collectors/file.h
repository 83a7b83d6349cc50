/* Reading files, whole. Paths are relative to `dir`, which may be AT_FDCWD. */
#pragma once

#include <fcntl.h>

#include "lib/util/buf.h"
#include "lib/util/error.h"

/* Appends all of `fd`, from its present offset. -EFBIG past `limit` bytes. */
int file_drain(int fd, size_t limit, struct buf *out);

/* The same for a path, with a reason that names it. */
int file_load(int dir, const char *path, size_t limit, struct buf *out, struct error *error);

/* Reads a short kernel file again from its start into `text`, without the last newline.
 * Returns the length. */
int file_reread(int fd, char *text, size_t size);

/* The same for a path, which is a printf format. */
int file_read(int dir, char *text, size_t size, const char *path, ...) PRINTF(4, 5);

/* The number at the start of such a file, or NAN. */
double file_number(int dir, const char *path, ...) PRINTF(2, 3);

/* The names in a folder, in version order and without hidden ones. A zeroed one is empty. */
struct listing {
    char **names;
    size_t count;
};
int file_list(int dir, struct listing *listing, const char *path, ...) PRINTF(3, 4);
void listing_release(struct listing *listing);
#define AUTO_LISTING __attribute__((cleanup(listing_release)))
