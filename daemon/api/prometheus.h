/* /metrics, in Prometheus' text format. What was not measured is left out. No I/O. */
#pragma once

#include "daemon/api/backend.h"
#include "lib/util/buf.h"

#define PROMETHEUS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* A run that ended is shown for this long, so that its last values are scraped. */
#define PROMETHEUS_LINGER_US (300 * US_PER_S)

/* Past this many runs, the scheduler's come before users' own, and running before ended. */
#define PROMETHEUS_RUN_LIMIT 1000

void prometheus_add_status(struct buf *out, const struct status_view *status, bool reader);

void prometheus_add_node(struct buf *out, const struct node_view *view);

/* Reorders the list. */
void prometheus_add_runs(struct buf *out, struct run_list *runs, int64_t now_us);
