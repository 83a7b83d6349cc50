/* mapfile.csv, which says which vendor files describe which CPU. */
#pragma once

#include "lib/util/error.h"

#define MAPPED_LIMIT 16

struct mapped_files {
    struct {
        char path[256];   /* a file or a folder, from the map's own folder */
        const char *core; /* the PMU of its core events */
    } items[MAPPED_LIMIT];
    size_t count;
};

/* Finds the core and uncore files of the CPU with that id; there may be none. */
int mapfile_select(const char *file, const char *data, size_t size, const char *cpu_id,
                   struct mapped_files *mapped, struct error *error);
