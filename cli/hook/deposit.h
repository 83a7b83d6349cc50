/* Leaving a whole file in a folder, as root may do safely. */
#pragma once

#include <sys/types.h>

#include "lib/util/error.h"

/* Writes `text` to a new dot-file, gives that its mode and owner ((uid_t)-1 keeps ours), and
 * renames it to `name`. Follows no link, and leaves nothing behind on failure. */
int deposit_file(int folder, const char *name, const char *text, mode_t mode, uid_t owner);

/* Opens a folder by its absolute path, provided that nobody but root and the caller can write to
 * it or swap any folder above it. Returns the descriptor. */
int deposit_open_trusted(const char *path, struct error *error);
