#include "collectors/totals/device_totals.h"

#include "collectors/file.h"
#include "lib/util/alloc.h"

struct device {
    char *id;
    struct counter {
        uint64_t value;
        bool known;
    } * counters; /* one for each total */
};

/* One look at all devices. */
struct device_scan {
    const struct device_kind *kind;
    struct host *host;
    int sysfs;
    size_t n_files;
    bool counted; /* false for the first, which only finds the devices */
    struct device *devices;
    size_t n_devices;
    struct buf names;
    struct source_status trouble; /* has a text if some counter is unknown */
};

static void forget_devices(struct device_scan *scan)
{
    for (size_t i = 0; i < scan->n_devices; i++) {
        free(scan->devices[i].id);
        free(scan->devices[i].counters);
    }
    free(scan->devices);
    buf_release(&scan->names);
}

/* -ENOENT if the device has no such counter. */
static int read_counter(int sysfs, const char *path, uint64_t *value)
{
    AUTO_BUF struct buf text = {0};
    int result = file_load(sysfs, path, 4096, &text, NULL);
    if (result < 0)
        return result;
    /* What the kernel's InfiniBand core prints for a driver that has no counters. */
    if (strncmp(buf_text(&text), "N/A", 3) == 0)
        return -ENOENT;
    char *end;
    *value = strtoull(buf_text(&text), &end, 10);
    return end == buf_text(&text) ? -ENODATA : 0;
}

/* Returns false for a device that has no part in the totals. */
static bool read_device(struct device_scan *scan, const char *name, const char *folder,
                        struct counter *counters)
{
    const struct device_kind *kind = scan->kind;
    for (size_t i = 0; i < scan->n_files; i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, kind->files[i]);
        if (!scan->counted)
            return faccessat(scan->sysfs, path, F_OK, 0) == 0;
        int result = read_counter(scan->sysfs, path, &counters[i].value);
        if (result == -ENOENT ||
            (result < 0 && kind->is_active && !kind->is_active(scan->sysfs, folder)))
            return false;
        if (result < 0)
            source_off(&scan->trouble, NULL, "cannot read %s: %s", path, strerror(-result));
        else if (kind->sticks_at && counters[i].value == kind->sticks_at)
            source_off(&scan->trouble, kind->stuck_remedy,
                       "a counter of %s has stopped at its highest value", name);
        else
            counters[i].known = true;
    }
    return true;
}

static void add_device(struct device_scan *scan, const char *id, const char *name,
                       struct counter *counters)
{
    struct device *device = APPEND(scan->devices, scan->n_devices);
    device->id = xstrdup(id);
    device->counters = counters;
    buf_printf(&scan->names, "%s%s", scan->names.length ? ", " : "", name);
}

int device_totals_load(struct device_scan *scan, enum stats_file file, const char *name,
                       struct buf *text)
{
    /* Each NFS mount takes some kilobytes, and a login node may have thousands. */
    const size_t limit = 64 << 20;
    AUTO_CLOSE int fd = scan->host->stats_open(scan->host, file, name);
    return fd < 0 ? fd : file_drain(fd, limit, text);
}

void device_totals_put(struct device_scan *scan, const char *id, const char *name,
                       const uint64_t *values, int result)
{
    struct counter *counters = xcalloc(scan->n_files, sizeof(*counters));
    for (size_t i = 0; result >= 0 && i < scan->n_files; i++)
        counters[i] = (struct counter){values[i], scan->counted};
    if (result < 0)
        source_off(&scan->trouble, result == -EACCES ? remedy_privilege : NULL,
                   "cannot read the statistics of %s: %s", name, strerror(-result));
    add_device(scan, id, name, counters);
}

void device_totals_add(struct device_scan *scan, const char *id, const char *name,
                       const char *folder)
{
    AUTO_FREE struct counter *counters = xcalloc(scan->n_files, sizeof(*counters));
    if (read_device(scan, name, folder, counters))
        add_device(scan, id, name, TAKE(counters));
}

static const struct device *find_device(const struct device_scan *scan, const char *id)
{
    for (size_t i = 0; i < scan->n_devices; i++)
        if (streq(scan->devices[i].id, id))
            return &scan->devices[i];
    return NULL;
}

static double amount_between(const struct device_scan *before, const struct device_scan *after,
                             size_t file)
{
    double amount = after->n_devices && after->n_devices == before->n_devices ? 0 : NAN;
    for (size_t i = 0; i < after->n_devices; i++) {
        const struct device *earlier = find_device(before, after->devices[i].id);
        struct counter from = earlier ? earlier->counters[file] : (struct counter){0},
                       to = after->devices[i].counters[file];
        bool followed = from.known && to.known && to.value >= from.value;
        amount += followed ? (double)(to.value - from.value) * after->kind->scale : NAN;
    }
    return amount;
}

void device_totals_open(struct source *source, const struct device_kind *kind)
{
    struct device_scan *scan = source->state = xcalloc(1, sizeof(*scan));
    *scan = (struct device_scan){kind, source->setup->host, source->setup->host->meter_fd,
                                 source->n_totals};
    kind->find(scan, scan->sysfs);
    device_totals_publish(source);
}

void device_totals_read(struct source *source, UNUSED int64_t now_ns)
{
    struct device_scan *last = source->state,
                       scan = {last->kind, last->host, last->sysfs, last->n_files, .counted = true};
    scan.kind->find(&scan, scan.sysfs);
    for (size_t i = 0; i < source->n_totals; i++)
        source->amounts[i] = amount_between(last, &scan, i);
    forget_devices(last);
    *last = scan;
}

void device_totals_publish(struct source *source)
{
    const struct device_scan *scan = source->state;
    source->present = scan->n_devices > 0;
    if (!source->present)
        source_off(&source->status, NULL, "%s", scan->kind->none);
    else if (scan->trouble.text[0])
        source_off(&source->status, scan->trouble.remedy, "%s", scan->trouble.text);
    else
        source_on(&source->status, "%s", scan->names.data);
}

void device_totals_close(struct source *source)
{
    forget_devices(source->state);
    free(source->state);
}
