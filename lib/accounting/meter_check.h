/* Turns a meter's readings into joules, and tells when they are not to be believed. */
#pragma once

#include "lib/util/base.h"

/* Well above what any one package, memory bank or GPU draws, and any one node. The second lies
 * below the error values of 16-bit firmware, 32,767 and 65,535 W. */
#define HIGHEST_PART_W 10e3
#define HIGHEST_NODE_W 30e3

/* RAPL advances every millisecond and Cray's counters ten times a second, even on an idle node. */
#define COUNTER_FROZEN_NS (1500 * NS_PER_MS)

enum meter_fault {
    METER_SOUND,
    METER_UNREADABLE,
    METER_ZERO,
    METER_FROZEN,
    METER_RESET,
    METER_IMPOSSIBLE,
    METER_UNREAD,      /* for so long that it may have wrapped twice, or its power is out of date */
    METER_BELOW_PARTS, /* a meter of the node that reads far less than the packages */
    METER_LACKS_GPUS,  /* one that stands for the node only where there is no GPU */
    METER_IN_PACKAGE,  /* one of an accelerator whose energy a package's meter has too */
};

/* An energy counter. Set the first three members, and leave the rest zero. */
struct energy_counter {
    double joules_per_unit;
    uint64_t range; /* where it wraps; 0 if it does not */
    double highest_w;

    uint64_t last;
    int64_t last_ns, moved_ns; /* when it was last read, and last seen to change */
    bool known;
    enum meter_fault fault; /* as of the last value */
    double credit_j;        /* how much more it could have counted by now */

    /* Whether it has been seen to run without a break. Until then a long stop and a leap may be
     * its way of counting. */
    bool steady;
    int moves;
    int64_t moving_since_ns;
};

/* The joules since the last value. NAN for the first, after a reset or an impossible leap, and
 * after a gap so long that the counter may have wrapped twice. A frozen counter gives 0. When a
 * steady one moves again it gives NAN, since nothing says what time that amount is of. */
double energy_counter_advance(struct energy_counter *counter, uint64_t raw, int64_t now_ns);

/* Whether a reading of power can be true. */
enum meter_fault power_check(double watts, double highest_w);

/* A power meter may rightly give one value for hours, and Linux repeats the last one when the ACPI
 * meter's firmware fails. Only a change of load that the reading does not follow tells them apart.
 * A zeroed watch is new. */
struct power_watch {
    double watts;
    double load, first_load; /* the CPUs' busy share: smoothed, and when `watts` was first read */
    bool frozen;
};

/* Takes the reading and the busy share of the last `span_s`. `average_s` is the time over which
 * the meter averages. Returns whether it is frozen. */
bool power_watch_add(struct power_watch *watch, double watts, double busy_share, double span_s,
                     double average_s);
