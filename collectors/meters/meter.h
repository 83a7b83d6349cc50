/* One energy meter: how it is read, and what is wrong with it. */
#pragma once

#include "collectors/source.h"
#include "lib/accounting/meter_check.h"
#include "lib/runs/run.h"

/* One core's own energy. It lies inside its package's, so it is never added to a job's. */
#define DOMAIN_CORE DOMAIN_COUNT

/* For so long a power meter's last reading stands, and a counter that fails is waited for. */
#define METER_STALE_NS (25 * NS_PER_S)

struct meter;

struct meter_value {
    uint64_t raw;     /* cumulative; from a power meter, microwatts */
    int64_t stamp_us; /* when the device took it, by its own clock; 0 if it does not say */
};

/* How to use a meter's descriptor. */
struct meter_access {
    int (*read)(struct host *host, int fd, struct meter_value *value);
    void (*close)(struct host *host, int fd); /* NULL for close(2) */
    int (*open)(const struct meter *meter);   /* a new descriptor; NULL if that never helps */
    bool starts_at_zero;                      /* each descriptor has a count of its own */
};

/* For a file that starts with a decimal number. */
extern const struct meter_access meter_file_access;

struct meter {
    char name[40];
    int domain;  /* enum domain, or DOMAIN_CORE */
    int index;   /* the number in its name, or -1 */
    int package; /* the kernel's number; -1 for the whole node */
    int core;    /* of a DOMAIN_CORE meter */
    int fd;
    char *path;                  /* of a file, under sysfs */
    struct perf_request request; /* of a perf event */
    struct energy_counter counter;
    struct source *source;
    const struct meter_access *access;

    enum meter_fault fault; /* as of its last read */
    enum meter_fault doubt; /* what a comparison with other figures shows; its user sets this */
    int error;              /* with METER_UNREADABLE, the errno */
    bool late;              /* its last read failed, and the next will tell the amount */
    double joules;          /* in the last interval, or NAN */
    int64_t span_ns;        /* the time that `joules` is of, by the best clock that there is */
    int64_t stamp_us, reopened_ns;

    /* A meter whose source may block gives power, not energy. */
    double power_w;
    int64_t power_ns; /* when that was read */
    double average_s; /* the time that a reading averages, where that is too long to ignore */
    bool lacks_gpus;  /* it is a meter of the node only if that has no GPU */
};

static inline enum meter_fault meter_fault(const struct meter *meter)
{
    return meter->fault ? meter->fault : meter->doubt;
}

static inline bool meter_is_perf_event(const struct meter *meter)
{
    return meter->access->starts_at_zero;
}

/* Appends a clause that names a meter which has a fault, and says what that is. */
void meter_explain(const struct meter *meter, struct buf *text);

/* Any thread. */
int meter_read(const struct meter *meter, struct meter_value *value);

/* Sets the `joules` and the `fault` of an energy counter. */
void meter_read_counter(struct meter *meter, int64_t now_ns);

/* The same from a value that was read at that time. */
void meter_take_counter(struct meter *meter, const struct meter_value *value, int64_t read_ns);

/* Gives a power meter what meter_read() returned and read at that time. */
void meter_take_power(struct meter *meter, int result, uint64_t microwatts, int64_t read_ns);

/* Sets the `joules` of a power meter, for the `span_ns` up to now. */
void meter_integrate_power(struct meter *meter, int64_t now_ns, int64_t span_ns);

/* Reads it once, and sets the `fault` if one reading can show any. It may block. */
void meter_probe(struct meter *meter);

void meter_close(struct meter *meter);
