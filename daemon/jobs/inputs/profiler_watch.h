/* Tells the lifecycle, as soon as the BPF program sees it, which processes use hardware counters.
 * For the event loop's thread. */
#pragma once

#include "daemon/jobs/lifecycle/lifecycle.h"

struct profiler_watch;

/* Borrows all three. It watches nothing until it is configured. */
struct profiler_watch *profiler_watch_new(sd_event *event, struct lifecycle *lifecycle,
                                          struct helper *helper);
void profiler_watch_free(struct profiler_watch *watch);

/* Starts or stops watching, as that policy and the events that are now counted need. */
void profiler_watch_configure(struct profiler_watch *watch, enum job_pause policy);

/* NULL where no hardware event is counted, so that no profiler is in our way. */
const struct source_status *profiler_watch_status(const struct profiler_watch *watch);
