/* How a source of measurements is doing, for the status. */
#pragma once

#include "lib/util/base.h"

struct source_status {
    const char *name;
    bool available;
    char text[320];     /* what it gives, or why it gives nothing */
    const char *remedy; /* or NULL */
};

void source_on(struct source_status *status, const char *format, ...) PRINTF(2, 3);
void source_off(struct source_status *status, const char *remedy, const char *format, ...)
    PRINTF(3, 4);

/* The remedy wherever the kernel says EACCES or EPERM. */
extern const char remedy_privilege[];
