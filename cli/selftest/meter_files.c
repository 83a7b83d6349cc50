#include "cli/selftest/meter_files.h"

#include "collectors/file.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define ZONES "class/powercap"

struct meter_file {
    char *path;
    enum meter_family family;
    enum domain domain;
    double joules_per_unit, range, last, joules;
};

static double read_raw(struct host *host, const char *path)
{
    char text[96], *end;
    AUTO_CLOSE int fd = host->meter_open(host, path);
    if (fd < 0 || file_reread(fd, text, sizeof(text)) < 0)
        return NAN;
    double raw = strtod(text, &end);
    return end == text ? NAN : raw;
}

static void add_file(struct meter_files *files, struct meter_file file)
{
    file.last = read_raw(files->host, file.path);
    *APPEND(files->files, files->count) = file;
}

static void add_zone(struct meter_files *files, const char *zone, enum domain domain)
{
    double range = file_number(files->host->meter_fd, ZONES "/%s/max_energy_range_uj", zone);
    add_file(files, (struct meter_file){xasprintf(ZONES "/%s/energy_uj", zone), FILES_POWERCAP,
                                        domain, 1e-6, range});
}

/* Firmware states 0 for a limit that it does not have. */
static double stated_w(const struct meter_files *files, const char *zone, const char *name)
{
    double microwatts = file_number(files->host->meter_fd, ZONES "/%s/constraint_%s", zone, name);
    return microwatts > 0 ? microwatts / 1e6 : NAN;
}

/* Constraint 0 is the long-term limit, whose maximum is the TDP, and 1 the short-term one. */
static void add_limits(struct meter_files *files, const char *zone)
{
    double tdp_w = stated_w(files, zone, "0_max_power_uw"),
           long_w = stated_w(files, zone, "0_power_limit_uw");
    /* Without a TDP, the limit may be one that is set never to be reached. */
    files->sustained_w += isnan(tdp_w) ? NAN : fmin(tdp_w, long_w);
    files->peak_w += fmax(fmax(tdp_w, long_w), stated_w(files, zone, "1_power_limit_uw"));
}

static void find_powercap(struct meter_files *files, bool dies_share_a_counter)
{
    AUTO_LISTING struct listing zones = {0};
    struct cpus packages = {0};
    bool platform = false;
    file_list(files->host->meter_fd, &zones, ZONES);
    for (size_t i = 0; i < zones.count; i++) {
        const char *zone = zones.names[i];
        char name[64];
        if (!text_after(zone, "intel-rapl:"))
            continue;
        file_read(files->host->meter_fd, name, sizeof(name), ZONES "/%s/name", zone);
        const char *number = text_after(name, "package-");
        int package = number ? (int)MIN(strtoul(number, NULL, 10), CPU_LIMIT) : -1;
        if (number && !(dies_share_a_counter && cpus_has(&packages, package))) {
            cpus_add(&packages, package);
            add_zone(files, zone, DOMAIN_PACKAGE);
            add_limits(files, zone);
        } else if (streq(name, "dram")) {
            add_zone(files, zone, DOMAIN_DRAM);
        } else if (streq(name, "psys") && !platform) {
            platform = true;
            add_zone(files, zone, DOMAIN_NODE);
        }
    }
    if (!cpus_count(&packages))
        files->sustained_w = files->peak_w = NAN;
}

void meter_files_find(struct meter_files *files, struct host *host, const char *model)
{
    static const char *const cray[] = {
        [DOMAIN_PACKAGE] = "cpu_energy", [DOMAIN_DRAM] = "memory_energy", [DOMAIN_NODE] = "energy"};
    *files = (struct meter_files){host};
    find_powercap(files, strstr(model, "AMD") || strstr(model, "Hygon"));
    for (size_t domain = 0; domain < ARRAY_LEN(cray); domain++)
        add_file(files, (struct meter_file){xasprintf("cray/pm_counters/%s", cray[domain]),
                                            FILES_CRAY, domain, 1, NAN});
}

void meter_files_release(struct meter_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->files[i].path);
    free(files->files);
}

struct meter_reading meter_files_read(struct meter_files *files)
{
    struct meter_reading reading;
    bool seen[METER_FAMILIES][DOMAIN_COUNT] = {0};
    for (int family = 0; family < METER_FAMILIES; family++)
        for (int domain = 0; domain < DOMAIN_COUNT; domain++)
            reading.joules[family][domain] = NAN;
    for (size_t i = 0; i < files->count; i++) {
        struct meter_file *file = &files->files[i];
        double raw = read_raw(files->host, file->path), amount = raw - file->last;
        file->joules += (amount < 0 ? amount + file->range : amount) * file->joules_per_unit;
        file->last = raw;
        double *sum = &reading.joules[file->family][file->domain];
        *sum = (seen[file->family][file->domain] ? *sum : 0) + file->joules;
        seen[file->family][file->domain] = true;
    }
    return reading;
}
