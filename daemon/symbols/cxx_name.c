#include "daemon/symbols/cxx_name.h"

/* Or else libiberty declares it again, in another way. */
#define HAVE_DECL_BASENAME 1
#include DEMANGLE_HEADER

char *cxx_name(const char *symbol)
{
    return cplus_demangle_v3(symbol, DMGL_NO_OPTS);
}
