/* Every event name that one machine knows. Tables and libpfm4 are loaded when a name first needs
 * them, and released with the catalog. One thread at a time. */
#pragma once

#include "collectors/events/pfm.h"
#include "lib/events/definitions.h"

#define DEFAULT_GROUP_DIR "/etc/coretally/groups"

struct event_options {
    int sys_fd;              /* /sys, or a saved copy */
    int proc_fd;             /* /proc, or a saved copy */
    const char *definitions; /* comma-separated PAPI files, vendor files or folders; or NULL */
    const char *group_dir;   /* a site's own groups; may be NULL or absent */
};

struct catalog {
    struct machine machine;
    const char *group_dir;
    struct texts given; /* names whose counts are known, so that they need no encoding */
    struct pfm *pfm;    /* through catalog_pfm() */
    struct definitions definitions; /* through catalog_definitions() */
};

/* For this machine or, with `pmu`, for the CPU of that libpfm4 name. Reads the definition files
 * of `options` at once. `options` must outlive it. */
int catalog_open(const struct event_options *options, const char *pmu, struct catalog **catalog,
                 struct error *error);
void catalog_free(struct catalog *catalog);
DEFINE_AUTO(struct catalog *, catalog_free)

struct pfm *catalog_pfm(struct catalog *catalog);
struct definitions *catalog_definitions(struct catalog *catalog);

/* Adds each name that a table defines for this CPU, once. */
void catalog_list_defined(struct catalog *catalog, struct texts *names);

/* Adds the nearest names of events, groups, presets and metrics to an error. */
void catalog_suggest(struct catalog *catalog, const char *name, struct error *error);
