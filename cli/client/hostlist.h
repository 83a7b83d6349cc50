/* Lists of nodes as schedulers print them: n[001-016,020],gpu[1-2]-ib, with ports if need be. */
#pragma once

#include "lib/util/error.h"

#define HOSTLIST_LIMIT 65536

struct hostlist {
    char **names; /* HOST, HOST:PORT or [IPV6]:PORT; in the order given, each once */
    size_t count;
};

/* Names are separated by commas or white space. Ranges may stand anywhere in a name, a port
 * included, and keep the width of their first number. Brackets that hold a colon are an IPv6
 * address. `list` starts zeroed, and is to be released on failure too. */
int hostlist_expand(const char *text, struct hostlist *list, struct error *error);
void hostlist_release(struct hostlist *list);
#define AUTO_HOSTLIST __attribute__((cleanup(hostlist_release)))

/* Where the port of such a name starts, at its colon; or the name's end. */
const char *hostlist_port(const char *name);

/* Whether the name is one of the spellings of loopback that need no look-up. */
bool hostlist_is_loopback(const char *name);
