/* Makes the table of an ELF file's functions, with elfutils. */
#pragma once

#include "lib/util/buf.h"

/* Appends the table, as collectors/profile/symbol_table.h has it, but with a `size` of 0. It has no
 * symbols if `fd` is no ELF file. Separate debug files are looked for beside `path` and in
 * /usr/lib/debug, both under the working directory. */
void elf_table_make(int fd, const char *path, struct buf *table);
