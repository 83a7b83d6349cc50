/* What a source of measurements implements. collectors/sources.c has the table of them. */
#pragma once

#include "collectors/bpf/call.h"
#include "collectors/bpf/load.h"
#include "collectors/host.h"

/* How a source is doing, for the status. */
struct source_status {
    const char *name;
    bool available;
    char text[320];     /* what it gives, or why it gives nothing */
    const char *remedy; /* or NULL */
};

void source_on(struct source_status *status, const char *format, ...) PRINTF(2, 3);
void source_off(struct source_status *status, const char *remedy, const char *format, ...)
    PRINTF(3, 4);

/* The remedy wherever the kernel says EACCES or EPERM. */
extern const char remedy_privilege[];

struct source_statuses {
    struct source_status *items;
    size_t count;
};
void source_statuses_add(struct source_statuses *statuses, const struct source_status *status);

/* The node that sources measure. */
struct source_setup {
    struct host *host;
    const struct topology *topology; /* only while they open */
    const struct event_plan *plan;
    /* As exact_load(), with privilege; NULL where BPF is switched off. */
    int (*load_bpf)(struct helper *helper, const struct exact_shape *shape, int fds[EXACT_FD_COUNT],
                    struct error *error);
    exact_relay *call_bpf;
};

/* What sources give that is finer than a column: figures for each CPU, meter or GPU. */
struct source_outputs {
    struct exact *exact; /* NULL where there is no BPF */
    struct source_status *exact_status;
    struct perf *perf;
    double *busy_ns; /* by CPU, in the last interval; NAN where it was offline */
    struct meters *meters;
    struct gpus *gpus;
};

/* In the order in which a sample has them. */
enum source_column_kind {
    SOURCE_CPU_EVENT,  /* counted on each CPU */
    SOURCE_NODE_EVENT, /* counted for the node, and shared out by last-level misses */
    SOURCE_TOTAL,      /* counted for the node, and a job's only while it holds the node */
    SOURCE_METER,      /* one energy meter's own reading */
    SOURCE_COLUMN_KINDS,
};

/* When a source is read. */
enum source_pace {
    PACE_SAMPLE, /* at every sample */
    PACE_ENERGY, /* at every sample that an ordinary user cannot cause */
    PACE_SECOND, /* once a second; the read may block */
    PACE_TOTALS, /* every 10 s, and when the node may change hands; the read may block */
};

struct source;

/* Only `name` and `open` are needed. All but a read that may block run on the event loop's
 * thread, and never while that read does. */
struct source_driver {
    const char *name;
    /* Sets the status, and adds the columns that depend on what it finds. */
    void (*open)(struct source *source);
    /* One that may block runs on a thread of its own, and changes nothing that others look at. */
    void (*read)(struct source *source, int64_t now_ns);
    void (*close)(struct source *source);
    enum source_pace pace;
    /* After a read that may block: passes its results to the status and the outputs. */
    void (*publish)(struct source *source);
    /* Its SOURCE_TOTAL columns, each with its unit at the end of its name. Ends with NULL. */
    const char *const *totals;
    /* For one whose `status` does not say it all. May be called during a read that blocks. */
    void (*report)(const struct source *source, struct source_statuses *statuses);
    /* Closes the devices that it may no longer hold, and measures nothing. It runs as a read that
     * may block does, with `publish` after it. */
    void (*let_go)(struct source *source);
};

struct source {
    const struct source_driver *driver;
    const struct source_setup *setup;
    struct source_outputs *outputs;
    struct source_status status;
    struct source_column {
        enum source_column_kind kind;
        char *name;
    } * columns;
    size_t n_columns;
    bool present; /* of one that may block: the node has what it reads */
    /* For each of the driver's `totals`, the amount since the read before; NAN where any part of
     * it is unknown. */
    double *amounts;
    size_t n_totals;
    void *state; /* the driver's own */
};

static inline bool source_may_block(const struct source *source)
{
    return source->driver->pace >= PACE_SECOND;
}

void source_add_column(struct source *source, enum source_column_kind kind, const char *name);
void source_remove_column(struct source *source, const char *name);
