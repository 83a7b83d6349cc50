/* Notices the devices of drivers that load after the daemon, by new names in folders under sysfs.
 * Names that go do not count: a source that has lost a device says so itself. */
#pragma once

#include "lib/util/base.h"

enum arrival {
    ARRIVAL_NONE,
    ARRIVAL_READ,   /* the source finds its devices at each read */
    ARRIVAL_REOPEN, /* its columns depend on its devices, so all sources must be opened again */
};

struct arrival_watch {
    const char *folder; /* or NULL */
    enum arrival arrival;
};

struct arrivals;

/* Lists the folders. The watches must outlast it. */
struct arrivals *arrivals_new(int sysfs, const struct arrival_watch *watches, size_t count);
void arrivals_free(struct arrivals *arrivals);

/* Looks at the folders, if that is due. Returns whether there is anything to take. */
bool arrivals_look(struct arrivals *arrivals, int64_t now_ns);

/* Tells of each arrival once, when the driver has stopped adding names. */
enum arrival arrivals_take(struct arrivals *arrivals, size_t row);

/* Whether the row's folder has any device. One that has none is sure to announce the first. */
bool arrivals_has_devices(const struct arrivals *arrivals, size_t row);
