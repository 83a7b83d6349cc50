#include "cli/client/hostlist.h"
#include "lib/util/alloc.h"
#include "tests/unit/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    AUTO_HOSTLIST struct hostlist list = {0};
    if (hostlist_expand(text, &list, NULL) < 0)
        return 0;
    if (!list.count || list.count > HOSTLIST_LIMIT)
        abort();
    /* A name must mean the same host in a URL, and in a list of its own. */
    const char *name = list.names[list.count - 1];
    AUTO_HOSTLIST struct hostlist again = {0};
    if (strpbrk(name, "/@?#%\\ ") || hostlist_expand(name, &again, NULL) < 0 || again.count != 1 ||
        !streq(again.names[0], name) ||
        hostlist_is_loopback(name) != hostlist_is_loopback(*again.names))
        abort();
    return 0;
}
