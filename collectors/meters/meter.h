/* The node's energy meters, and what the sources that find them have in common. */
#pragma once

#include "collectors/source.h"
#include "lib/accounting/delta.h"
#include "lib/runs/run.h"
#include "lib/util/topology.h"

/* One core's own energy. It lies inside its package's, so it is never added to a job's. */
#define DOMAIN_CORE DOMAIN_COUNT

/* For so long a power meter's last reading stands, and a counter that fails is waited for. */
#define METER_STALE_NS (25 * NS_PER_S)

/* How to use a meter's descriptor. */
struct meter_access {
    /* A raw cumulative value; from a power meter, microwatts. */
    int (*read)(struct host *host, int fd, uint64_t *raw);
    void (*close)(struct host *host, int fd); /* NULL for close(2) */
};

struct meter {
    char name[40];
    int domain;  /* enum domain, or DOMAIN_CORE */
    int package; /* -1 for the whole node */
    int core;    /* of a DOMAIN_CORE meter */
    int fd;
    char *path; /* of a file, under sysfs */
    struct energy_counter counter;
    struct source *source;
    const struct meter_access *access;

    bool alive;    /* it has been seen to hold a value; one that is stuck at 0 measures nothing */
    bool late;     /* its last read failed, and the next will tell the amount */
    double joules; /* in the last interval, or NAN */

    /* A meter whose source may block gives power, not energy. */
    double power_w;
    int64_t power_ns; /* when that was read */
};

/* In the order of their columns. The array does not change once the sources are open. */
struct meters {
    struct meter *all;
    size_t count;
};

#define METERS_FOREACH(meter, meters)                                                              \
    for (struct meter * (meter) = (meters)->all; (meter) != (meters)->all + (meters)->count;       \
         (meter)++)

struct meters *meters_new(void);
void meters_free(struct meters *meters);

/* Sets the `joules` of each power meter, for the `span_ns` up to now. */
void meters_integrate_power(struct meters *meters, int64_t now_ns, int64_t span_ns);

/* The rest is for sources. */

/* Whether no other source has meters of that domain. */
bool meters_lack(const struct source *source, int domain);

/* Whether any source has. */
bool meters_have(const struct source *source, int domain);

/* Takes `fd`, and adds the meter's column. The name is the domain's, with `index` unless that is
 * -1. */
struct meter *meters_add(struct source *source, const struct meter_access *access, int domain,
                         int index, int fd, double joules_per_unit);

/* The same for a file that starts with a decimal number, which it opens. */
int meters_add_file(struct source *source, int domain, int index, const char *path,
                    double joules_per_unit);

/* Only while the sources open. Later meters move up. */
void meters_remove(struct meters *meters, struct meter *meter);

int meter_read(const struct meter *meter, uint64_t *raw);

/* Opens a meter's file again if it has `failed` or was replaced. Returns whether it did. */
bool meter_reopen(struct meter *meter, bool failed);

/* AMD and Hygon have one counter for each package, whichever die is asked. */
bool meters_on_amd(const struct source *source);

/* Parts of a driver. The read sets the `joules` of each of the source's energy counters. */
void meters_read_counters(struct source *source, int64_t now_ns);
void meters_close(struct source *source);
void meters_report(const struct source *source, struct source_statuses *statuses);

/* The driver of a source of energy counters, which differ only in how they are found. */
#define ENERGY_COUNTER_DRIVER(name, open)                                                          \
    {                                                                                              \
        name, open, meters_read_counters, meters_close, PACE_ENERGY, .report = meters_report       \
    }
