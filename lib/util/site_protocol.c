#include "lib/util/site_protocol.h"

#include <ctype.h>

#include "lib/util/text.h"

int site_check_url(const char *url, struct error *error)
{
    const char *host = text_after(url, "https://"), *at = host;
    while (at && *at && isascii(*at) && (isalnum(*at) || strchr(".-_:[]", *at)))
        at++;
    if (at == host || *host == ':' || (*at && !streq(at, "/")))
        return FAIL(error, EINVAL, "\"%.200s\" is not such as https://HOST:" DEFAULT_PORT, url);
    return 0;
}
