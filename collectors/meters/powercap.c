/* RAPL through /sys/class/powercap. */
#include <limits.h>

#include "collectors/file.h"
#include "collectors/meters/meter_set.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define ZONES "class/powercap"

/* The package that a zone is, from its name: a zone's own index is not its socket. */
static int package_of(const struct host *host, const char *zone, char *name, size_t size)
{
    file_read(host->meter_fd, name, size, ZONES "/%s/name", zone);
    const char *number = text_after(name, "package-");
    return number ? (int)MIN(strtoul(number, NULL, 10), CPU_LIMIT) : -1;
}

/* The dies of an AMD package show one counter: read between two reads of it, it lies between. */
static bool mirrors_another(const struct meters *meters, const struct meter *meter)
{
    for (const struct meter *other = meters->all; other < meter; other++) {
        struct meter_value before, own, after;
        if (other->source == meter->source && other->domain == meter->domain &&
            other->package == meter->package && meter_read(other, &before) == 0 &&
            meter_read(meter, &own) == 0 && meter_read(other, &after) == 0 &&
            before.raw <= own.raw && own.raw <= after.raw)
            return true;
    }
    return false;
}

static int open_zone(struct source *source, const char *zone, int domain, int package)
{
    struct meters *meters = source->outputs->meters;
    struct host *host = source->setup->host;
    char path[PATH_MAX];
    if (!meters_lack(source, domain))
        return -EALREADY;
    snprintf(path, sizeof(path), ZONES "/%s/energy_uj", zone);
    int result = meters_add_file(source, domain, package, path, 1e-6);
    if (result < 0)
        return result;
    struct meter *meter = &meters->all[meters->count - 1];
    double range = file_number(host->meter_fd, ZONES "/%s/max_energy_range_uj", zone);
    meter->counter.range = range > 0 && range < 0x1p63 ? (uint64_t)range : 0;
    if (mirrors_another(meters, meter))
        meters_remove(meters, meter);
    return 0;
}

/* `core` and `uncore` lie inside their package, so only DRAM is wanted. Trees list a subzone
 * beside its zone, inside it, or both. */
static void open_dram(struct source *source, const struct listing *zones, const char *zone,
                      int package)
{
    AUTO_LISTING struct listing inner = {0};
    file_list(source->setup->host->meter_fd, &inner, ZONES "/%s", zone);
    for (size_t i = 0; i < zones->count + inner.count; i++) {
        bool beside = i < zones->count;
        const char *child = beside ? zones->names[i] : inner.names[i - zones->count];
        const char *index = text_after(basename(child), basename(zone));
        char path[2 * NAME_MAX + 2], name[64];
        if (!index || *index != ':')
            continue;
        snprintf(path, sizeof(path), "%s%s%s", beside ? "" : zone, beside ? "" : "/", child);
        package_of(source->setup->host, path, name, sizeof(name));
        if (streq(name, "dram")) {
            open_zone(source, path, DOMAIN_DRAM, package);
            return;
        }
    }
}

/* The kernel links every zone into the top folder too, but a saved tree may lack the links. */
static void list_zones(const struct host *host, struct listing *zones)
{
    file_list(host->meter_fd, zones, ZONES);
    for (size_t i = 0; i < zones->count; i++)
        if (text_after(zones->names[i], "intel-rapl:"))
            return;
    listing_release(zones);
    file_list(host->meter_fd, zones, ZONES "/intel-rapl");
    for (size_t i = 0; i < zones->count; i++) {
        AUTO_FREE char *name = zones->names[i];
        zones->names[i] = xasprintf("intel-rapl/%s", name);
    }
}

static void open_powercap(struct source *source)
{
    AUTO_LISTING struct listing zones = {0};
    int worst = -ENOENT;
    bool psys = false;
    list_zones(source->setup->host, &zones);
    for (size_t i = 0; i < zones.count; i++) {
        /* This leaves out intel-rapl-mmio, which repeats a package. */
        const char *zone = zones.names[i], *index = text_after(basename(zone), "intel-rapl:");
        char name[64];
        if (!index || strchr(index, ':'))
            continue;
        int package = package_of(source->setup->host, zone, name, sizeof(name));
        if (package >= 0) {
            worst = open_zone(source, zone, DOMAIN_PACKAGE, package);
            open_dram(source, &zones, zone, package);
        } else if (streq(name, "psys") && !psys) {
            psys = open_zone(source, zone, DOMAIN_NODE, -1) == 0;
        }
    }
    if (worst == -EACCES || worst == -EPERM)
        source_off(&source->status, remedy_privilege, "only root may read energy_uj");
    else if (worst < 0 && worst != -EALREADY)
        source_off(&source->status,
                   "On Intel and AMD hardware, load the module: modprobe intel_rapl_msr. In a "
                   "container, mount the host's /sys and give it as --sysfs.",
                   "there is no RAPL zone in " ZONES " under sysfs");
    meters_commit(source, 0);
}

const struct source_driver powercap_source = ENERGY_COUNTER_DRIVER("powercap", open_powercap);
