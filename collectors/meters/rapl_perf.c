/* RAPL through the perf PMUs `power` and `power_core`, whose counters never wrap. */
#include "collectors/file.h"
#include "collectors/meters/meter_set.h"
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

static int read_rapl(struct host *host, int fd, struct meter_value *value)
{
    struct group_values values = {0};
    int result = host->perf_read(host, fd, &values);
    value->raw = values.values[0];
    return result;
}

static void close_rapl(struct host *host, int fd)
{
    host->perf_close(host, fd);
}

static int open_request(struct host *host, const struct perf_request *request)
{
    int fd = host->perf_open(host, request, -1);
    if (fd >= 0)
        host->perf_enable(host, fd, true);
    return fd;
}

static int reopen_rapl(const struct meter *meter)
{
    return open_request(meter->source->setup->host, &meter->request);
}

static bool is_repeat(const struct source *source, int domain, int index)
{
    bool per_die = domain <= DOMAIN_DRAM && !meters_on_amd(source);
    METERS_FOREACH (meter, source->outputs->meters)
        if (!per_die && meter->source == source && meter->domain == domain && meter->index == index)
            return true;
    return false;
}

static int open_event(struct source *source, const struct rapl_event *event)
{
    static const struct meter_access access = {read_rapl, close_rapl, reopen_rapl, true};
    struct meters *meters = source->outputs->meters;
    struct host *host = source->setup->host;
    char text[5 * CPU_LIMIT];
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
        const struct cpu_place *place = topology_find(source->setup->topology, cpu);
        if (!place)
            continue;
        int index = event->domain == DOMAIN_CORE   ? place->core
                    : event->domain == DOMAIN_NODE ? -1
                                                   : place->package;
        if (is_repeat(source, event->domain, index))
            continue;
        struct perf_request request = {(uint32_t)type, strtoull(config, NULL, 0), .cpu = cpu};
        int fd = open_request(host, &request);
        if (fd < 0) {
            /* Some of the packages would pass for all. */
            while (meters->count > first)
                meters_remove(meters, &meters->all[meters->count - 1]);
            return fd;
        }
        meters_add(source, &access, event->domain, index, fd, scale)->request = request;
    }
    return 0;
}

static void open_rapl(struct source *source)
{
    struct source_status *status = &source->status;
    if (isnan(file_number(source->setup->host->meter_fd, PMU "type", "power")))
        source_off(status,
                   "On Intel and AMD hardware, load the module: modprobe rapl. Virtual machines "
                   "seldom have RAPL.",
                   "the kernel has no perf PMU named power");
    else
        source_off(status, NULL, "the power PMU has no events");
    for (size_t i = 0; i < ARRAY_LEN(rapl_events); i++) {
        if (!meters_lack(source, rapl_events[i].domain))
            continue;
        int result = open_event(source, &rapl_events[i]);
        if (result < 0 && result != -ENOENT)
            source_off(status, group_refusal(result).remedy, "%s", group_refusal(result).reason);
    }
    meters_commit(source, 0);
}

const struct source_driver rapl_perf_source = ENERGY_COUNTER_DRIVER("rapl-perf", open_rapl);
