/* HPE Cray's pm_counters: whole joules, such as "1360621494 J 1734094386309238 us". */
#include "collectors/meters/meter.h"

static bool open_file(struct source *source, const char *name, int domain, int index)
{
    char path[64];
    snprintf(path, sizeof(path), "cray/pm_counters/%s", name);
    return meters_add_file(source, domain, index, path, 1) == 0;
}

/* Cray's meter of the node is better than any other, but this source comes last for the sake of
 * RAPL's finer package figures. */
static void drop_other_node_meters(struct source *source)
{
    struct meters *meters = source->outputs->meters;
    for (size_t i = meters->count; i-- > 0;)
        if (meters->all[i].domain == DOMAIN_NODE && meters->all[i].source != source)
            meters_remove(meters, &meters->all[i]);
}

static void open_cray(struct source *source)
{
    if (open_file(source, "energy", DOMAIN_NODE, -1))
        drop_other_node_meters(source);
    else
        source_off(&source->status, NULL, "there is no cray/pm_counters under sysfs");
    if (meters_lack(source, DOMAIN_PACKAGE))
        open_file(source, "cpu_energy", DOMAIN_PACKAGE, -1);
    if (meters_lack(source, DOMAIN_DRAM))
        open_file(source, "memory_energy", DOMAIN_DRAM, -1);
    for (int i = 0;; i++) {
        char name[32];
        snprintf(name, sizeof(name), "accel%d_energy", i);
        if (!open_file(source, name, DOMAIN_GPU, i))
            break;
    }
}

const struct source_driver cray_source = ENERGY_COUNTER_DRIVER("cray", open_cray);
