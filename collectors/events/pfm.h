/* libpfm4's event tables. The library is loaded only while names are looked up: its relocations
 * alone would stay resident for the life of the daemon. One thread at a time. */
#pragma once

#include "collectors/events/native.h"

struct pfm;

/* `machine` must outlive it. Without the library, the result knows no events. For a machine that
 * is not `live` this changes the environment, so no other thread may read that. */
struct pfm *pfm_open(const struct machine *machine);
void pfm_close(struct pfm *pfm);

/* The core PMU that it encodes for: on a live machine the one that it detects, and on any other
 * the machine's `pmu`. NULL if it has no tables for that. */
const char *pfm_core(const struct pfm *pfm);

/* EVENT:UMASK:modifiers, with or without pmu:: before it; see native.h. */
int encode_pfm(const struct pfm *pfm, const char *name, struct encoding *encoding,
               struct error *error);

/* The name of any PMU at all that has the event, or NULL. */
const char *pfm_find_elsewhere(struct pfm *pfm, const char *name);

/* Adds EVENT or EVENT:UMASK for each event of the core PMU. */
void pfm_list(const struct pfm *pfm, struct texts *names);
