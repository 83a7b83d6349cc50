#include "collectors/profile/symbol_table.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "collectors/bpf/mapping.h"
#include "lib/util/text.h"

bool symbol_table_map(struct symbol_table *table, int fd)
{
    struct stat file;
    const struct symbol_header *header = NULL;
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) < 0 ||
        fstat(fd, &file) < 0 || file.st_size < (off_t)sizeof(*header) ||
        file.st_size > SYMBOL_TABLE_LIMIT)
        return false;
    /* Before Linux 6.7 a sealed file cannot be mapped as shared. */
    header = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (header == MAP_FAILED)
        return false;
    *table = (struct symbol_table){header, file.st_size};
    if (header->size != table->size || header->build_id_size > BUILD_ID_LIMIT ||
        header->count > (table->size - sizeof(*header)) / sizeof(struct symbol))
        symbol_table_unmap(table);
    return table->header;
}

void symbol_table_unmap(struct symbol_table *table)
{
    unmap((void *)table->header, table->size);
    *table = (struct symbol_table){0};
}

bool symbol_table_find(const struct symbol_table *table, uint64_t offset,
                       char name[SYMBOL_NAME_LIMIT])
{
    if (!table->header)
        return false;
    const struct symbol *symbols = (const void *)(table->header + 1);
    size_t after = 0;
    for (size_t end = table->header->count; after < end;) {
        size_t middle = (after + end) / 2;
        if (symbols[middle].offset <= offset)
            after = middle + 1;
        else
            end = middle;
    }
    const struct symbol *symbol = after ? &symbols[after - 1] : NULL;
    if (!symbol || offset - symbol->offset >= symbol->size || symbol->name >= table->size)
        return false;
    const char *text = (const char *)table->header + symbol->name;
    size_t length = strnlen(text, MIN(table->size - symbol->name, SYMBOL_NAME_LIMIT - 1));
    memcpy(name, text, length);
    name[length] = '\0';
    return *text_repair_utf8(name);
}

void symbol_table_build_id(const struct symbol_table *table, char text[2 * BUILD_ID_LIMIT + 1])
{
    *text = '\0';
    for (size_t i = 0; table->header && i < table->header->build_id_size; i++)
        snprintf(text + 2 * i, 3, "%02x", table->header->build_id[i]);
}
