/* What the daemon asks of coretally-symbols, and the table of functions that it gets back. */
#pragma once

#include "collectors/bpf/profile_abi.h"
#include "lib/util/base.h"

#define SYMBOL_PROGRAM "coretally-symbols" /* beside coretallyd */
#define SYMBOL_READ_LIMIT_S 10
#define SYMBOL_TABLE_LIMIT (32 << 20)
#define SYMBOL_NAME_LIMIT 256
#define BUILD_ID_LIMIT 32

/* The program's descriptors: a socket that has the request and is closed by its end, and an empty
 * memory file for the table, which stays empty if the file cannot be opened. */
enum { SYMBOL_FD_REQUEST, SYMBOL_FD_TABLE, SYMBOL_FD_COUNT };

struct symbol_request {
    uint32_t uid, gid;   /* with whose rights the file is read */
    bool by_path_only;   /* the process is not that user's */
    int pid, parent;     /* of a process that had the file mapped, and may have ended */
    uint64_t start, end; /* where it was mapped; 0 for the process's executable */
    struct file_version version;
    char path[sizeof((struct leaf_file){0}.names) + 1];
};

/* A table is this, its symbols by ascending offset, and their names. */
struct symbol_header {
    uint32_t size; /* of the whole; written last */
    uint32_t count;
    uint32_t build_id_size;
    unsigned char build_id[BUILD_ID_LIMIT];
};

struct symbol {
    uint32_t offset, size; /* in the ELF file */
    uint32_t name;         /* from the start of the table */
};

/* Its writer has read a user's file, so nothing in it is trusted. A zeroed one is empty. */
struct symbol_table {
    const struct symbol_header *header;
    size_t size;
};

/* Seals the memory file and maps it. False if it holds no whole table. */
bool symbol_table_map(struct symbol_table *table, int fd);
void symbol_table_unmap(struct symbol_table *table);

/* Copies the name of the function that holds that byte of the file, as valid UTF-8. */
bool symbol_table_find(const struct symbol_table *table, uint64_t offset,
                       char name[SYMBOL_NAME_LIMIT]);

/* In hexadecimal; "" if the file has none. */
void symbol_table_build_id(const struct symbol_table *table, char text[2 * BUILD_ID_LIMIT + 1]);
