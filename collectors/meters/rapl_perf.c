/* RAPL through the perf PMUs `power` and `power_core`, whose counters never wrap. */
#include "collectors/file.h"
#include "collectors/meters/meter.h"
#include "collectors/perf/perf_group.h"
#include "lib/util/text.h"

#define PMU "bus/event_source/devices/%s/"

static const struct rapl_event {
    const char *pmu, *name;
    int domain;
} rapl_events[] = {
    {"power", "energy-pkg", DOMAIN_PACKAGE},
    {"power", "energy-ram", DOMAIN_DRAM},
    {"power", "energy-psys", DOMAIN_NODE},
    {"power_core", "energy-core", DOMAIN_CORE},
};

static bool is_repeat(const struct meters *meters, int domain, int index)
{
    bool per_die = domain <= DOMAIN_DRAM && !meters_on_amd(meters);
    for (const struct meter *meter = meters->all; meter < meters->all + meters->count; meter++)
        if (!per_die && meter->domain == domain && MAX(meter->package, meter->core) == index)
            return true;
    return false;
}

static int open_event(struct meters *meters, const struct rapl_event *event)
{
    struct host *host = meters->host;
    char text[4096];
    struct cpus mask = {0};
    double type = file_number(host->meter_fd, PMU "type", event->pmu);
    double scale = file_number(host->meter_fd, PMU "events/%s.scale", event->pmu, event->name);
    file_read(host->meter_fd, text, sizeof(text), PMU "cpumask", event->pmu);
    cpus_parse(text, &mask, NULL);
    file_read(host->meter_fd, text, sizeof(text), PMU "events/%s", event->pmu, event->name);
    const char *config = text_after(text, "event=");
    if (!config || !(type >= 0 && type <= UINT32_MAX) || !(scale > 0))
        return -ENOENT;

    size_t first = meters->count;
    CPUS_FOREACH (cpu, &mask) {
        const struct cpu_place *place = topology_find(meters->topology, cpu);
        if (!place)
            continue;
        int index = event->domain == DOMAIN_CORE   ? place->core
                    : event->domain == DOMAIN_NODE ? -1
                                                   : place->package;
        if (is_repeat(meters, event->domain, index))
            continue;
        struct perf_request request = {(uint32_t)type, strtoull(config, NULL, 0), .cpu = cpu};
        int fd = host->perf_open(host, &request, -1);
        if (fd < 0) {
            /* Some of the packages would pass for all. */
            while (meters->count > first)
                host->perf_close(host, meters->all[--meters->count].fd);
            return fd;
        }
        host->perf_enable(host, fd, true);
        meters_add(meters, &rapl_perf_source, event->domain, index, fd, scale);
    }
    return 0;
}

static void open_rapl(struct meters *meters, struct source_status *status)
{
    if (isnan(file_number(meters->host->meter_fd, PMU "type", "power")))
        source_off(status,
                   "On Intel and AMD hardware, load the module: modprobe rapl. Virtual machines "
                   "seldom have RAPL.",
                   "the kernel has no perf PMU named power");
    else
        source_off(status, NULL, "the power PMU has no events");
    for (size_t i = 0; i < ARRAY_LEN(rapl_events); i++) {
        if (!meters_lack(meters, rapl_events[i].domain, &rapl_perf_source))
            continue;
        int result = open_event(meters, &rapl_events[i]);
        if (result < 0 && result != -ENOENT)
            source_off(status, group_refusal(result).remedy, "%s", group_refusal(result).reason);
    }
}

static int read_rapl(struct host *host, const struct meter *meter, uint64_t *raw)
{
    struct group_values values = {0};
    int result = host->perf_read(host, meter->fd, &values);
    *raw = values.values[0];
    return result;
}

static void close_rapl(struct host *host, int fd)
{
    host->perf_close(host, fd);
}

const struct meter_source rapl_perf_source = {"rapl-perf", open_rapl, read_rapl, close_rapl};
