#include "collectors/meters/meters.h"

#include <sys/stat.h>

#include "collectors/file.h"
#include "lib/util/alloc.h"

/* For so long a slow meter's last power stands, and a counter that fails is waited for. */
#define STALE_NS (25 * NS_PER_S)

/* Best first. RAPL's psys is a poor stand-in for a real meter of the node, so these come before. */
static const struct meter_source *const sources[] = {
    &hwmon_source, &rapl_perf_source, &powercap_source, &amd_msr_source, &cray_source,
};

bool meters_lack(const struct meters *meters, int domain, const struct meter_source *source)
{
    for (size_t i = 0; i < meters->count; i++)
        if (meters->all[i].domain == domain && meters->all[i].source != source)
            return false;
    return true;
}

struct meter *meters_add(struct meters *meters, const struct meter_source *source, int domain,
                         int index, int fd, double joules_per_unit)
{
    struct meter *meter = APPEND(meters->all, meters->count);
    *meter = (struct meter){.domain = domain,
                            .package = domain <= DOMAIN_DRAM ? index : -1,
                            .core = domain == DOMAIN_CORE ? index : -1,
                            .fd = fd,
                            .counter.joules_per_unit = joules_per_unit,
                            .source = source,
                            .power_w = NAN,
                            .joules = NAN};
    int twins = 0;
    for (const struct meter *other = meters->all; other < meter; other++)
        twins += other->domain == domain && other->package == meter->package && index >= 0 &&
                 domain <= DOMAIN_DRAM;
    const char *name = domain == DOMAIN_CORE ? "core" : domain_names[domain];
    if (twins)
        snprintf(meter->name, sizeof(meter->name), "%s-%d-die-%d", name, index, twins);
    else if (index >= 0)
        snprintf(meter->name, sizeof(meter->name), "%s-%d", name, index);
    else
        snprintf(meter->name, sizeof(meter->name), "%s", name);
    return meter;
}

int meters_add_file(struct meters *meters, const struct meter_source *source, int domain, int index,
                    const char *path, double joules_per_unit)
{
    int fd = meters->host->meter_open(meters->host, path);
    if (fd >= 0)
        meters_add(meters, source, domain, index, fd, joules_per_unit)->path = xstrdup(path);
    return MIN(fd, 0);
}

void meter_close(struct host *host, struct meter *meter)
{
    meter->source->close(host, meter->fd);
    free(meter->path);
}

int meter_read_file(UNUSED struct host *host, const struct meter *meter, uint64_t *raw)
{
    char text[96], *end;
    file_reread(meter->fd, text, sizeof(text));
    *raw = strtoull(text, &end, 10);
    return end == text ? -ENODATA : 0;
}

void meter_close_file(UNUSED struct host *host, int fd)
{
    close(fd);
}

bool meters_on_amd(const struct meters *meters)
{
    return strstr(meters->topology->model, "AMD") || strstr(meters->topology->model, "Hygon");
}

/* Cray's meter of the node is better than any other, but its source comes last for the sake of
 * RAPL's finer package figures. */
static void drop_lesser_node_meters(struct meters *meters)
{
    bool cray = false;
    size_t kept = 0;
    for (size_t i = 0; i < meters->count; i++)
        cray |= meters->all[i].domain == DOMAIN_NODE && meters->all[i].source == &cray_source;
    for (size_t i = 0; i < meters->count; i++) {
        struct meter *meter = &meters->all[i];
        if (cray && meter->domain == DOMAIN_NODE && meter->source != &cray_source)
            meter_close(meters->host, meter);
        else
            meters->all[kept++] = *meter;
    }
    meters->count = kept;
}

static void describe(const struct meters *meters, const struct meter_source *source,
                     struct source_status *status)
{
    AUTO_BUF struct buf names = {0};
    int cores = 0;
    for (const struct meter *meter = meters->all; meter < meters->all + meters->count; meter++)
        if (meter->source == source && meter->domain == DOMAIN_CORE)
            cores++;
        else if (meter->source == source)
            buf_printf(&names, ", %s", meter->name);
    if (cores)
        buf_printf(&names, ", %d cores", cores);
    if (names.length)
        source_on(status, "%s", names.data + 2);
    else if (!status->text[0])
        source_off(status, NULL, "not needed: another source has the same meters");
}

struct meters *meters_open(struct host *host, const struct topology *topology)
{
    struct meters *meters = xcalloc(1, sizeof(*meters));
    *meters = (struct meters){.host = host, .topology = topology, .n_statuses = ARRAY_LEN(sources)};
    for (size_t i = 0; i < ARRAY_LEN(sources); i++) {
        meters->statuses[i].name = sources[i]->name;
        sources[i]->open(meters, &meters->statuses[i]);
    }
    drop_lesser_node_meters(meters);
    for (size_t i = 0; i < ARRAY_LEN(sources); i++)
        describe(meters, sources[i], &meters->statuses[i]);
    meters->topology = NULL;
    return meters;
}

void meters_close(struct meters *meters)
{
    if (!meters)
        return;
    for (size_t i = 0; i < meters->count; i++)
        meter_close(meters->host, &meters->all[i]);
    free(meters->all);
    free(meters);
}

/* A file stays open after its driver was reloaded, or after it was replaced, and is then dead. */
static bool reopen(struct host *host, struct meter *meter, bool failed)
{
    struct stat status;
    if (!meter->path || !(failed || (fstat(meter->fd, &status) == 0 && status.st_nlink == 0)))
        return false;
    int fd = host->meter_open(host, meter->path);
    if (fd < 0)
        return false;
    close(meter->fd);
    meter->fd = fd;
    return true;
}

static double read_counter(struct host *host, struct meter *meter, int64_t now_ns)
{
    uint64_t raw;
    int result = meter->source->read(host, meter, &raw);
    if ((result < 0 || raw == meter->counter.last) && reopen(host, meter, result < 0))
        result = meter->source->read(host, meter, &raw);
    if (result < 0) {
        meter->counter.known &= now_ns - meter->counter.last_ns < STALE_NS;
        meter->late = meter->counter.known;
        return meter->late ? 0 : NAN;
    }
    meter->late = false;
    meter->alive |= raw != 0;
    return energy_counter_advance(&meter->counter, raw, now_ns);
}

void meters_read(struct meters *meters, int64_t now_ns, int64_t span_ns)
{
    for (struct meter *meter = meters->all; meter < meters->all + meters->count; meter++) {
        if (meter->source->slow) {
            bool fresh = now_ns - meter->power_ns < STALE_NS;
            reopen(meters->host, meter, !fresh);
            meter->alive |= meter->power_w > 0;
            meter->joules = fresh ? meter->power_w * (double)span_ns / NS_PER_S : NAN;
        } else {
            meter->joules = read_counter(meters->host, meter, now_ns);
        }
    }
}

double meter_read_slow(struct host *host, const struct meter *meter)
{
    uint64_t microwatts;
    return meter->source->read(host, meter, &microwatts) < 0 ? NAN : (double)microwatts / 1e6;
}
