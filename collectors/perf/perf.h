/* The one set of counters on each CPU, and the node-wide ones. */
#pragma once

#include "collectors/bpf/exact.h"
#include "collectors/perf/perf_group.h"
#include "lib/accounting/delta.h"

struct perf;

/* Borrows all three; with `exact` (may be NULL) the BPF program reads the counters. */
struct perf *perf_new(struct host *host, const struct event_plan *plan, struct exact *exact);
void perf_free(struct perf *perf);

/* Finds out what fits and opens it on those CPUs. What cannot be opened is left out, with a reason.
 * Fails only if the BPF program cannot read the counters. */
int perf_start(struct perf *perf, const struct cpus *online);

/* Really closes every counter. Every event is then missing. */
void perf_stop(struct perf *perf);
bool perf_started(const struct perf *perf);

/* Opens the CPU's counters anew: after hotplug they stay frozen, with no error. */
void perf_reopen(struct perf *perf, int cpu);

/* Whether any event takes one of a core's counters. */
bool perf_uses_counters(const struct perf *perf);

/* These two give the counters of those CPUs, and with `uncore` the node-wide ones, to another
 * program, and take back all others. The first leaves the PMU at once. A sample follows, which
 * still has what was counted until then. After the second, those events are missing. */
void perf_vacate(struct perf *perf, const struct cpus *cpus, bool uncore);
void perf_set_aside(struct perf *perf, const struct cpus *cpus, bool uncore);

/* Ends the CPU's interval and, with `rotate`, gives the PMU to the next turn. Without BPF, fills
 * `deltas`; with it, the caller flushes next. Returns the number of readings. */
size_t perf_read(struct perf *perf, int cpu, bool rotate, struct exact_reading *deltas);

/* Turns readings of the interval that perf_read() ended into the columns counted per CPU. */
void perf_convert(const struct perf *perf, int cpu, const struct exact_reading *deltas,
                  struct count *columns);

/* The node-wide columns since the last call; `columns` is indexed like the plan's. */
void perf_read_node(struct perf *perf, struct count *columns);

bool perf_rotates(const struct perf *perf);

/* Whether the BPF program can take a tick alone: no events take turns, and none is node-wide. */
bool perf_needs_no_calls(const struct perf *perf);

/* Why a column cannot be counted; a NULL reason if it can. */
struct refusal perf_refusal(const struct perf *perf, size_t column);
