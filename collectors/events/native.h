/* Encoding one native event. Each encoder fills an empty `struct encoding`, which the caller
 * releases, and gives 0, -ENOENT for a name that is not of its kind, or -EINVAL with the cause.
 * An event that is real but absent here is a success, with a reason and no codes. */
#pragma once

#include "collectors/events/machine.h"
#include "lib/events/formula.h"
#include "lib/util/json.h"

/* One way to open a native event. */
struct event_code {
    uint32_t type;
    uint64_t config, config1, config2;
    bool exclude_user, exclude_kernel, exclude_hv;
    struct cpus *cpus; /* where it applies (a hybrid PMU's CPUs, an uncore mask); NULL for all */
};

enum native_kind {
    NATIVE_SOFTWARE, /* per CPU, and takes no PMU counter: software, msr, tracepoints */
    NATIVE_HARDWARE, /* per CPU, on the core PMU; the first code that applies to a CPU is used */
    NATIVE_UNCORE,   /* node-wide: every code is opened on each of its CPUs and all are summed */
};

struct native_event {
    char *name;
    enum native_kind kind;
    struct event_code *codes;
    size_t n_codes; /* 0 where this machine cannot encode it */
    char *reason;   /* why not */
    int bundle;     /* natives with the same number should be on the PMU at the same time */
};

struct encoding {
    struct native_event event; /* without its name */
    double scale;              /* from the count to the event's unit */
    char *description;
};

void native_release(struct native_event *native);
void encoding_release(struct encoding *encoding);
#define AUTO_ENCODING AUTO_RELEASE(encoding_release)

/* Drops its codes and gives the reason. Returns 0. */
int encoding_absent(struct encoding *encoding, const char *format, ...) PRINTF(2, 3);

/* Applies perf's modifiers u, k and h; false, with nothing changed, for any other text. */
bool encoding_modify(struct encoding *encoding, const char *modifiers);

/* Whether both open the same counters. */
bool native_same(const struct native_event *a, const struct native_event *b);

/* {name, type, config, config1}, and the reason where those are null. */
json_t *native_to_json(const struct native_event *native);

/* The kernel's generic events and raw codes, without modifiers. */
int encode_generic(const struct machine *machine, const char *name, struct encoding *encoding);

/* subsystem:tracepoint */
int encode_tracepoint(const struct machine *machine, const char *name, struct encoding *encoding);

/* pmu/event/ and pmu/term=value,.../, with modifiers after the last slash. */
int encode_sysfs(const struct machine *machine, const char *name, struct encoding *encoding,
                 struct error *error);

/* Adds every pmu/event/ that sysfs lists. */
void sysfs_list(const struct machine *machine, struct texts *names);
