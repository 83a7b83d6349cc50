#include "daemon/symbols/readable_name.h"

#include "daemon/symbols/cxx_name.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define LOWER_NAME "abcdefghijklmnopqrstuvwxyz0123456789_"

/* Compilers write Fortran's names in lower case, so a C name is seldom taken for one. */
static const struct {
    const char *prefix, *between, *suffix;
} fortran_modules[] = {
    {"__", "_MOD_", ""}, /* GNU */
    {"", "_mp_", "_"},   /* Intel */
    {"_QM", "P", ""},    /* LLVM */
};

static char *fortran_name(const char *symbol)
{
    for (size_t i = 0; i < ARRAY_LEN(fortran_modules); i++) {
        const char *module = text_after(symbol, fortran_modules[i].prefix);
        const char *between = module ? strstr(module, fortran_modules[i].between) : NULL;
        if (!between || between == module || *module == '_' ||
            module + strspn(module, LOWER_NAME) < between)
            continue;
        const char *procedure = between + strlen(fortran_modules[i].between);
        /* What follows a dot tells a part that the compiler split off. */
        size_t length = strspn(procedure, LOWER_NAME), suffix = strlen(fortran_modules[i].suffix);
        if (length > suffix && (!procedure[length] || procedure[length] == '.') &&
            text_after(procedure + length - suffix, fortran_modules[i].suffix))
            return xasprintf("%.*s::%.*s%s", (int)(between - module), module,
                             (int)(length - suffix), procedure, procedure + length);
    }
    return xstrdup(text_after(symbol, "_QP"));
}

char *readable_name(const char *symbol)
{
    /* A version follows an @. */
    AUTO_FREE char *bare = xstrndup(symbol, strcspn(symbol, "@"));
    char *name = text_after(bare, "_Z") ? cxx_name(bare) : fortran_name(bare);
    return name ? name : TAKE(bare);
}
