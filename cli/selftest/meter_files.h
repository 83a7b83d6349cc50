/* The energy counters' own files under sysfs. They are read here, and not through the daemon's
 * collectors, so that a mistake in those cannot be on both sides of a comparison. */
#pragma once

#include "collectors/host.h"
#include "lib/runs/run.h"

enum meter_family { FILES_POWERCAP, FILES_CRAY, METER_FAMILIES };

/* Joules since the files were found; NAN where there are none, or one could not be read. */
struct meter_reading {
    double joules[METER_FAMILIES][DOMAIN_COUNT];
};

struct meter_files {
    struct host *host;
    struct meter_file *files;
    size_t count;
    /* Sums over the packages of what powercap states; NAN where any states nothing. */
    double sustained_w, peak_w;
};

/* `model` is the CPU's name. */
void meter_files_find(struct meter_files *files, struct host *host, const char *model);
void meter_files_release(struct meter_files *files);

/* A counter may wrap once between two calls. */
struct meter_reading meter_files_read(struct meter_files *files);
