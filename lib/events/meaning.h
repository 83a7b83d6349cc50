/* What a counter's name means on each family of CPUs. The kernel's generic events and PAPI's
 * presets have one name everywhere, but do not count one thing. */
#pragma once

#include "lib/runs/run.h"

/* The vendor's event behind a generic hardware or cache event, or NULL. */
const char *meaning_of_generic(enum cpu_family family, uint32_t type, uint64_t config);

/* The cache whose misses `cache-misses` counts: "l1", "l2" or "last"; NULL if it is not known. */
const char *meaning_cache_misses_level(enum cpu_family family);

/* Why the built-in metrics must not use the counter of that name, as a clause that says what to
 * count instead; or NULL. */
const char *meaning_objection(enum cpu_family family, const char *name);

/* How well the counter stands for a core's traffic to memory: 0 if it does not count misses of
 * the last-level cache, and higher for a better one. Where no family is known, `cache-misses` is
 * taken at perf_event_open(2)'s word, and ranks MEANING_ASSUMED. */
#define MEANING_ASSUMED 1
int meaning_last_level_rank(enum cpu_family family, const char *name);
