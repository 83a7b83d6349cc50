#include "collectors/sources.h"

#include "collectors/meters/meter_set.h"
#include "lib/util/alloc.h"

/* Sources open in this order and close in the reverse. Each energy domain goes to the first that
 * has a whole set of working meters for it: RAPL's psys is a poor stand-in for a real meter of the
 * node, so hwmon comes before it.
 *
 * A row may name the folder under sysfs in which its driver's devices appear, and what to do when
 * one does so after the sources were opened. */
#define EACH_SOURCE(ROW)                                                                           \
    ROW(bpf_source, NULL, 0)                                                                       \
    ROW(perf_source, NULL, 0)                                                                      \
    ROW(cputime_source, NULL, 0)                                                                   \
    ROW(hwmon_source, "class/hwmon", ARRIVAL_REOPEN)                                               \
    ROW(rapl_perf_source, "bus/event_source/devices", ARRIVAL_REOPEN)                              \
    ROW(powercap_source, "class/powercap", ARRIVAL_REOPEN)                                         \
    ROW(amd_msr_source, "module/msr", ARRIVAL_REOPEN)                                              \
    ROW(cray_source, "cray/pm_counters", ARRIVAL_REOPEN)                                           \
    ROW(gpu_source, "class/drm", ARRIVAL_READ)                                                     \
    ROW(infiniband_source, "class/infiniband", ARRIVAL_READ)                                       \
    ROW(network_source, "class/net", ARRIVAL_READ)                                                 \
    ROW(nfs_source, "module/nfs", ARRIVAL_READ)                                                    \
    ROW(lustre_source, "fs/lustre/llite", ARRIVAL_READ)

#define DECLARE(driver, folder, arrival) extern const struct source_driver driver;
#define ADDRESS(driver, folder, arrival) &(driver),
#define WATCH(driver, folder, arrival) {folder, arrival},
EACH_SOURCE(DECLARE)
static const struct source_driver *const drivers[] = {EACH_SOURCE(ADDRESS)};
static const struct arrival_watch watches[] = {EACH_SOURCE(WATCH)};

static void open_source(struct source *source)
{
    const char *const *totals = source->driver->totals;
    for (; totals && totals[source->n_totals]; source->n_totals++)
        source_add_column(source, SOURCE_TOTAL, totals[source->n_totals]);
    source->amounts = missing_figures(source->n_totals);
    source->status.name = source->driver->name;
    source->driver->open(source);
}

struct sources *sources_open(const struct source_setup *setup)
{
    struct sources *sources = xcalloc(1, sizeof(*sources));
    *sources = (struct sources){.setup = *setup, .count = ARRAY_LEN(drivers)};
    sources->outputs.meters = meters_new();
    sources->all = xcalloc(sources->count, sizeof(*sources->all));
    sources->reading = xcalloc(sources->count, sizeof(*sources->reading));
    /* The listing comes first and the opening second, so that no device falls between them. */
    sources->arrivals = arrivals_new(setup->host->meter_fd, watches, sources->count);
    for (size_t row = 0; row < sources->count; row++) {
        sources->all[row] = (struct source){drivers[row], &sources->setup, &sources->outputs};
        open_source(&sources->all[row]);
    }
    sources->setup.topology = NULL;
    return sources;
}

static void close_source(struct source *source)
{
    if (source->driver->close)
        source->driver->close(source);
    while (source->n_columns)
        free(source->columns[--source->n_columns].name);
    free(source->columns);
    free(source->amounts);
}

static void free_unless_reading(struct sources *sources)
{
    for (size_t row = 0; row < sources->count; row++)
        if (sources->reading[row])
            return;
    meters_free(sources->outputs.meters);
    arrivals_free(sources->arrivals);
    free(sources->reading);
    free(sources->all);
    free(sources);
}

void sources_close(struct sources *sources)
{
    if (!sources)
        return;
    sources->closed = true;
    for (size_t row = sources->count; row-- > 0;)
        if (!sources->reading[row])
            close_source(&sources->all[row]);
    free_unless_reading(sources);
}

size_t sources_add_columns(const struct sources *sources, enum source_column_kind kind,
                           const char ***names, size_t *count)
{
    size_t before = *count;
    for (const struct source *each = sources->all; each < sources->all + sources->count; each++)
        for (size_t i = 0; i < each->n_columns; i++)
            if (each->columns[i].kind == kind)
                *APPEND(*names, *count) = each->columns[i].name;
    return *count - before;
}

void sources_report(const struct sources *sources, struct source_statuses *statuses)
{
    for (const struct source *each = sources->all; each < sources->all + sources->count; each++)
        if (each->driver->report)
            each->driver->report(each, statuses);
        else
            source_statuses_add(statuses, &each->status);
}

void sources_read(struct sources *sources, enum source_pace pace, int64_t now_ns)
{
    for (struct source *each = sources->all; each < sources->all + sources->count; each++)
        if (each->driver->pace == pace && each->driver->read)
            each->driver->read(each, now_ns);
}

void sources_begin_read(struct sources *sources, size_t row)
{
    sources->reading[row] = true;
}

bool sources_end_read(struct sources *sources, size_t row)
{
    struct source *source = &sources->all[row];
    sources->reading[row] = false;
    if (sources->closed) {
        close_source(source);
        free_unless_reading(sources);
        return false;
    }
    if (source->driver->publish)
        source->driver->publish(source);
    return true;
}
