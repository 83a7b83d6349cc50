/* Opens the very file that a process had mapped, with a user's rights and no others. */
#pragma once

#include "collectors/profile/symbol_table.h"

/* Becomes the request's user and gives up all privilege, for good. Returns a descriptor, or -1. The
 * working directory is then the root under which the process sees its files. */
int mapped_file_open(const struct symbol_request *request);

/* Whether the open file has been written to since the process was sampled. */
bool mapped_file_has_changed(int fd, const struct symbol_request *request);
