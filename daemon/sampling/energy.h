/* From the meters' readings to the ledger's pools, and what the node last drew. */
#pragma once

#include "collectors/bpf/exact.h"
#include "collectors/meters/meter_set.h"
#include "collectors/sources.h"
#include "lib/accounting/ledger.h"
#include "lib/util/json.h"

#define PACKAGE_LIMIT 64

/* Each package's lowest power while idle; it outlives a reload and, as a document, a restart. */
struct idle_power {
    double configured_w;               /* or NAN */
    double marks_w[PACKAGE_LIMIT + 1]; /* by its meter's index + 1; 0 until one is seen */
    bool changed;
};

double idle_power_of(const struct idle_power *idle, int index);
void idle_power_parse(struct idle_power *idle, const char *document);
char *idle_power_format(const struct idle_power *idle);

struct energy {
    struct sources *sources;
    struct meters *meters;
    struct idle_power *idle;
    bool gpus_metered; /* by their driver */
    bool late;         /* some meter's last read failed, so splitting should wait for its next */
    int64_t read_ns, settled_ns;
    double below_parts_s; /* for so long the node's meters have read far less than the packages' */
    struct meter_sums {
        double window_j, tick_j;
        int64_t window_ns, tick_ns;
        bool was_late;
        double power_w;   /* in the last whole tick */
        double idle_w;    /* a new idle power, until the next read bears it out; or 0 */
        struct buf fault; /* the last that the meter had, in words */
        struct power_watch watch;
        size_t place;      /* among its CPU's meters in the BPF program */
        int64_t shared_ns; /* the `reopened_ns` of the event that the program has, or -1 */
    } * sums;
    struct pool *pools;
};

void energy_open(struct energy *energy, struct sources *sources, struct idle_power *idle);
void energy_close(struct energy *energy);

/* Reads the meters. Call it right after the clock gave `now_ns`, since any delay shows as power. */
void energy_read(struct energy *energy, int64_t now_ns);

/* Gives the BPF program the energy counters, and returns whether the CPUs can read them all at
 * their own ticks: each must be a sound perf event, of a CPU that is online. */
bool energy_share_counters(struct energy *energy, struct exact *exact, const struct cpus *online);

/* In place of energy_read(), after exact_take_tick() for that time. */
void energy_take_tick(struct energy *energy, const struct exact *exact, int64_t tick_ns);

/* After either: reads the cores' own meters, unless the tick was taken `by_cpus`, and records every
 * meter in the ledger's last columns. NULL only takes a baseline. */
void energy_book(struct energy *energy, struct ledger *ledger, bool by_cpus);

/* Has the ledger split all that was read since the last call. */
void energy_settle(struct energy *energy, struct ledger *ledger);
void energy_end_tick(struct energy *energy);

/* The last tick's watts in a domain, of one package or with -1 of all; NAN if not measured. */
double energy_power_w(const struct energy *energy, int domain, int package);
