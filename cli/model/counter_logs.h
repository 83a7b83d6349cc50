/* The interval logs of perf stat and LIKWID, as tables with a row for each interval. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/error.h"

/* Where `text` is such a log, appends it as CSV with the columns time, interval and one for each
 * event, and gives a sentence on how it was read. Rows stay on their intervals' last lines, for
 * messages. Otherwise `note` is NULL. */
int counter_log_to_csv(const char *text, struct buf *csv, const char **note, struct error *error);
