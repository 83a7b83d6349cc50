/* One line on standard error, from any thread, with control characters escaped. */
#pragma once

#include "lib/util/base.h"

void log_line(const char *line);
void log_printf(const char *format, ...) PRINTF(1, 2);
