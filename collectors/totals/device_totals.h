/* Node-wide totals that are sums of counters, mostly files under sysfs, over devices that may come,
 * go or start again from 0. In an interval in which one did, the sum is unknown. */
#pragma once

#include "collectors/source.h"

struct device_scan;

struct device_kind {
    /* Calls device_totals_add() for each device under `sysfs`. It runs when the source opens too,
     * so it reads no file that can block. */
    void (*find)(struct device_scan *scan, int sysfs);
    const char *const *files; /* in a device's folder, one for each of the source's totals */
    double scale;             /* from the files' unit to the totals' */
    uint64_t sticks_at;       /* where a counter stops for good; or 0 */
    const char *stuck_remedy;
    /* Whether a device whose counters cannot be read may have counted something. NULL for always.
     */
    bool (*is_active)(int sysfs, const char *folder);
    const char *none; /* the reason where there is no device */
};

/* `id` stays the same for as long as the counters go on, and `name` is for the status. */
void device_totals_add(struct device_scan *scan, const char *id, const char *name,
                       const char *folder);

/* For a kind without `files`, which reads its counters by itself: appends a file of statistics, and
 * adds a device with a value for each total, unless `result` is a negative errno. */
int device_totals_load(struct device_scan *scan, enum stats_file file, const char *name,
                       struct buf *text);
void device_totals_put(struct device_scan *scan, const char *id, const char *name,
                       const uint64_t *values, int result);

/* Parts of a driver. */
void device_totals_open(struct source *source, const struct device_kind *kind);
void device_totals_read(struct source *source, int64_t now_ns);
void device_totals_publish(struct source *source);
void device_totals_close(struct source *source);

#define DEVICE_TOTALS_DRIVER(name, open, totals)                                                   \
    {                                                                                              \
        name, open, device_totals_read, device_totals_close, PACE_TOTALS, device_totals_publish,   \
            totals                                                                                 \
    }
