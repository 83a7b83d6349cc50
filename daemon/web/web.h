/* The web page: "index.html", served at /, and the .js, .css and .svg files that it loads from
 * /NAME. It needs no more than this policy allows. */
#pragma once

#include "lib/util/embedded.h"

#define WEB_POLICY                                                                                 \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

extern const struct embedded web_files[];
