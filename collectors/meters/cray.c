/* HPE Cray's pm_counters, in whole joules. */
#include "collectors/file.h"
#include "collectors/meters/meter_set.h"
#include "lib/util/text.h"

#define COUNTERS "cray/pm_counters"
#define ACCELERATOR_LIMIT 64

static bool open_file(struct source *source, const char *name, int domain, int index)
{
    char path[64];
    snprintf(path, sizeof(path), COUNTERS "/%s", name);
    return meters_add_file(source, domain, index, path, 1) == 0;
}

/* Each has files for its power and its cap too, which show it even if that of its energy is gone.
 */
static int count_accelerators(const struct host *host)
{
    AUTO_LISTING struct listing files = {0};
    unsigned long count = 0;
    file_list(host->meter_fd, &files, COUNTERS);
    for (size_t i = 0; i < files.count; i++) {
        const char *number = text_after(files.names[i], "accel");
        if (number && *number >= '0' && *number <= '9')
            count = MAX(count, strtoul(number, NULL, 10) + 1);
    }
    return (int)MIN(count, ACCELERATOR_LIMIT);
}

/* An XC has one counter with no number, which stays at 0 on a node with no accelerator. */
static void open_lone_accelerator(struct source *source)
{
    struct meters *meters = source->outputs->meters;
    if (!open_file(source, "accel_energy", DOMAIN_GPU, -1))
        return;
    struct meter *meter = &meters->all[meters->count - 1];
    meter_probe(meter);
    if (meter->fault == METER_ZERO)
        meters_remove(meters, meter);
}

/* Cray's meter of the node is better than any other, but this source comes last for the sake of
 * RAPL's finer package figures. */
static void open_cray(struct source *source)
{
    if (!open_file(source, "energy", DOMAIN_NODE, -1))
        source_off(&source->status, NULL, "there is no " COUNTERS " under sysfs");
    if (meters_lack(source, DOMAIN_PACKAGE))
        open_file(source, "cpu_energy", DOMAIN_PACKAGE, -1);
    if (meters_lack(source, DOMAIN_DRAM))
        open_file(source, "memory_energy", DOMAIN_DRAM, -1);
    int accelerators = count_accelerators(source->setup->host);
    for (int i = 0; i < accelerators; i++) {
        char name[32];
        snprintf(name, sizeof(name), "accel%d_energy", i);
        open_file(source, name, DOMAIN_GPU, i);
    }
    if (!accelerators)
        open_lone_accelerator(source);
    meters_commit(source, accelerators);
}

const struct source_driver cray_source = ENERGY_COUNTER_DRIVER("cray", open_cray);
