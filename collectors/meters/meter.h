/* What a source of energy readings provides. */
#pragma once

#include "collectors/host.h"
#include "collectors/source.h"
#include "lib/accounting/delta.h"
#include "lib/runs/run.h"
#include "lib/util/topology.h"

/* One core's own energy. It lies inside its package's, so it is never added to a job's. */
#define DOMAIN_CORE DOMAIN_COUNT

struct meter {
    char name[40];
    int domain;  /* enum domain, or DOMAIN_CORE */
    int package; /* -1 for the whole node */
    int core;    /* of a DOMAIN_CORE meter */
    int fd;
    char *path; /* of a file, under sysfs */
    struct energy_counter counter;
    const struct meter_source *source;

    bool alive;     /* it has been seen to hold a value; one that is stuck at 0 measures nothing */
    bool late;      /* its last read failed, and the next will tell the amount */
    double power_w; /* of a slow meter, as last read */
    int64_t power_ns; /* when */
    double joules;    /* in the last interval, or NAN */
};

struct meters {
    struct host *host;
    const struct topology *topology; /* while opening */
    struct meter *all;
    size_t count;
    struct source_status statuses[8];
    size_t n_statuses;
};

struct meter_source {
    const char *name;
    /* Adds what meters_lack() still wants; says why if it finds nothing. */
    void (*open)(struct meters *meters, struct source_status *status);
    /* A raw cumulative value; for a slow source, microwatts. */
    int (*read)(struct host *host, const struct meter *meter, uint64_t *raw);
    void (*close)(struct host *host, int fd);
    bool slow; /* a read can block, so the worker does it */
};

extern const struct meter_source rapl_perf_source, powercap_source, amd_msr_source, cray_source,
    hwmon_source;

/* Whether no earlier source has meters of that domain. */
bool meters_lack(const struct meters *meters, int domain, const struct meter_source *source);

/* Takes `fd`. The name is the domain's, with `index` unless that is -1. */
struct meter *meters_add(struct meters *meters, const struct meter_source *source, int domain,
                         int index, int fd, double joules_per_unit);

/* The same for a file, which it opens. */
int meters_add_file(struct meters *meters, const struct meter_source *source, int domain, int index,
                    const char *path, double joules_per_unit);
void meter_close(struct host *host, struct meter *meter);

/* For sources whose files start with a decimal number. */
int meter_read_file(struct host *host, const struct meter *meter, uint64_t *raw);
void meter_close_file(struct host *host, int fd);

/* AMD and Hygon have one counter for each package, whichever die is asked. */
bool meters_on_amd(const struct meters *meters);
