/* Compares the daemon's figures with what the loads really did. */
#pragma once

#include "cli/selftest/load.h"

/* The load on every CPU takes this long where the node's meter is the firmware's, which may lag by
 * seconds. */
#define SLOW_METER_S 20

/* The daemon's energy since its start; NAN where it has none. */
struct energy_totals {
    double metered_j[DOMAIN_COUNT], unattributed_j[DOMAIN_COUNT];
    struct bracket files;
};

/* In the order in which they run. The two that share a CPU run together. */
enum load_name {
    IDLE,
    EVERY_CPU,
    ONE_CPU,
    SHARING_LONG,
    SHARING_SHORT,
    RESIDENT,
    STREAMING,
    MEMORY,
    LOAD_COUNT,
};

struct trial {
    struct tested_node node;
    struct load loads[LOAD_COUNT];
    struct energy_totals first, last; /* after IDLE, and after all; for admins only */
    json_t *latest;                   /* /v1/node after the loads; for admins only */
};

/* The daemon's entry for a generic event, under any of its names; NULL if it is not configured. */
const json_t *find_event(const struct tested_node *node, const char *generic);

/* Each appends to the array `checks`, with the functions of verdict.h. */
void check_counters(json_t *checks, const struct trial *trial);
void check_energy(json_t *checks, const struct trial *trial);
