/* libiberty's demangler. It has a file of its own, since its header clashes with lib/util/alloc.h.
 */
#pragma once

/* The name of a C++ symbol without its parameters, which the caller frees; NULL if it is none. */
char *cxx_name(const char *symbol);
