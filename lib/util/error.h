/* Functions that can fail return a negative errno and leave a readable reason here. */
#pragma once

#include <errno.h>

#include "lib/util/base.h"

struct error {
    char text[512];
};

/* Writes the reason; `error` may be NULL. Arguments may refer to error->text, to add context. */
void error_format(struct error *error, const char *format, ...) PRINTF(2, 3);

/* Writes the reason and gives -code: `return FAIL(error, EINVAL, "unknown key %s", key);` */
#define FAIL(error, code, ...)                                                                     \
    __extension__({                                                                                \
        int code_ = (code);                                                                        \
        error_format((error), __VA_ARGS__);                                                        \
        code_ > 0 ? -code_ : -EIO;                                                                 \
    })
