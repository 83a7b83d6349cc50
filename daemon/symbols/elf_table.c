#include "daemon/symbols/elf_table.h"

#include <elfutils/libdwfl.h>

#include "collectors/profile/symbol_table.h"
#include "daemon/symbols/readable_name.h"
#include "lib/util/alloc.h"

#define ROOT "/proc/self/cwd"
#define CODE_SEGMENT_LIMIT 16

struct function {
    uint32_t offset, size;
    const char *name;
    bool local;
};

struct code {
    GElf_Phdr segments[CODE_SEGMENT_LIMIT];
    size_t count;
    GElf_Addr bias;
};

static void find_code(Dwfl_Module *module, struct code *code)
{
    Elf *elf = dwfl_module_getelf(module, &code->bias);
    GElf_Phdr segment;
    for (int i = 0; elf && code->count < CODE_SEGMENT_LIMIT && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            code->segments[code->count++] = segment;
}

/* Where so many bytes of code lie in the file; 0 if they do not. */
static uint32_t offset_of(const struct code *code, GElf_Addr address, GElf_Xword size)
{
    for (const GElf_Phdr *segment = code->segments; segment < code->segments + code->count;
         segment++) {
        GElf_Addr within = address - code->bias - segment->p_vaddr;
        if (within < segment->p_filesz && size <= segment->p_filesz - within &&
            segment->p_offset <= UINT32_MAX && segment->p_filesz <= UINT32_MAX - segment->p_offset)
            return (uint32_t)(segment->p_offset + within);
    }
    return 0;
}

/* Of several names for one function, the one that callers use comes first. */
static int compare_functions(const void *left, const void *right)
{
    const struct function *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    long order = (long)strspn(a->name, "_") - (long)strspn(b->name, "_");
    if (a->local != b->local)
        order = a->local - b->local;
    if (!order)
        order = (long)strlen(a->name) - (long)strlen(b->name);
    return order ? (order > 0) - (order < 0) : strcmp(a->name, b->name);
}

static size_t list_functions(Dwfl_Module *module, struct function **functions)
{
    struct code code = {0};
    size_t count = 0, kept = 0;
    find_code(module, &code);
    for (int i = 1, end = dwfl_module_getsymtab(module); i < end; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        GElf_Word section;
        const char *name =
            dwfl_module_getsym_info(module, i, &symbol, &address, &section, NULL, NULL);
        if (!name || !*name || !symbol.st_size || section == SHN_UNDEF ||
            (GELF_ST_TYPE(symbol.st_info) != STT_FUNC &&
             GELF_ST_TYPE(symbol.st_info) != STT_NOTYPE))
            continue;
        uint32_t offset = offset_of(&code, address, symbol.st_size);
        if (offset)
            *APPEND(*functions, count) = (struct function){
                offset, (uint32_t)symbol.st_size, name, GELF_ST_BIND(symbol.st_info) == STB_LOCAL};
    }
    if (count)
        qsort(*functions, count, sizeof(**functions), compare_functions);
    for (size_t i = 0; i < count; i++)
        if (!kept || (*functions)[kept - 1].offset != (*functions)[i].offset)
            (*functions)[kept++] = (*functions)[i];
    return kept;
}

/* The functions past the limit of a table's size go without a name. */
static void add_functions(Dwfl_Module *module, struct symbol_header *header, struct buf *table)
{
    AUTO_FREE struct function *functions = NULL;
    AUTO_FREE struct symbol *symbols = NULL;
    AUTO_BUF struct buf names = {0};
    size_t count = 0;
    for (size_t total = list_functions(module, &functions); count < total;) {
        const struct function *function = &functions[count];
        AUTO_FREE char *name = readable_name(function->name);
        size_t length = strnlen(name, SYMBOL_NAME_LIMIT - 1);
        if (sizeof(*header) + (count + 1) * sizeof(*symbols) + names.length + length >=
            SYMBOL_TABLE_LIMIT)
            break;
        *APPEND(symbols, count) =
            (struct symbol){function->offset, function->size, (uint32_t)names.length};
        buf_add(&names, name, length);
        buf_putc(&names, '\0');
    }
    for (size_t i = 0; i < count; i++)
        symbols[i].name += sizeof(*header) + count * sizeof(*symbols);
    header->count = count;
    buf_add(table, header, sizeof(*header));
    if (!count)
        return;
    buf_add(table, symbols, count * sizeof(*symbols));
    buf_add(table, names.data, names.length);
}

DEFINE_AUTO(Dwfl *, dwfl_end)

void elf_table_make(int fd, const char *path, struct buf *table)
{
    /* elfutils takes a debug file only if its build id, or else its checksum, is right. */
    static char *folders = ":.debug:" ROOT "/usr/lib/debug";
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_standard_find_debuginfo,
                                             .debuginfo_path = &folders};
    struct symbol_header header = {0};
    AUTO_FREE char *name = xasprintf(ROOT "%s", path);
    AUTO(dwfl_end) Dwfl *session = dwfl_begin(&callbacks);
    Dwfl_Module *module = session ? dwfl_report_elf(session, name, name, dup(fd), 0, true) : NULL;
    if (!module || dwfl_report_end(session, NULL, NULL) != 0) {
        buf_add(table, &header, sizeof(header));
        return;
    }
    const unsigned char *build_id;
    int size = dwfl_module_build_id(module, &build_id, &(GElf_Addr){0});
    if (size > 0 && size <= BUILD_ID_LIMIT) {
        header.build_id_size = size;
        memcpy(header.build_id, build_id, size);
    }
    add_functions(module, &header, table);
}
