#include "collectors/meters/meter.h"

#include <sys/stat.h>

#include "collectors/file.h"
#include "lib/util/alloc.h"

struct meters *meters_new(void)
{
    return xcalloc(1, sizeof(struct meters));
}

void meters_free(struct meters *meters)
{
    free(meters->all);
    free(meters);
}

bool meters_lack(const struct source *source, int domain)
{
    METERS_FOREACH (meter, source->outputs->meters)
        if (meter->domain == domain && meter->source != source)
            return false;
    return true;
}

bool meters_have(const struct source *source, int domain)
{
    METERS_FOREACH (meter, source->outputs->meters)
        if (meter->domain == domain)
            return true;
    return false;
}

static char *column_of(const struct meter *meter)
{
    return xasprintf("meter:%s_uj", meter->name);
}

struct meter *meters_add(struct source *source, const struct meter_access *access, int domain,
                         int index, int fd, double joules_per_unit)
{
    struct meters *meters = source->outputs->meters;
    struct meter *meter = APPEND(meters->all, meters->count);
    *meter = (struct meter){.domain = domain,
                            .package = domain <= DOMAIN_DRAM ? index : -1,
                            .core = domain == DOMAIN_CORE ? index : -1,
                            .fd = fd,
                            .counter.joules_per_unit = joules_per_unit,
                            .source = source,
                            .access = access,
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
    AUTO_FREE char *column = column_of(meter);
    source_add_column(source, SOURCE_METER, column);
    return meter;
}

static int read_file(UNUSED struct host *host, int fd, uint64_t *raw)
{
    char text[96], *end;
    file_reread(fd, text, sizeof(text));
    *raw = strtoull(text, &end, 10);
    return end == text ? -ENODATA : 0;
}

int meters_add_file(struct source *source, int domain, int index, const char *path,
                    double joules_per_unit)
{
    static const struct meter_access access = {read_file};
    struct host *host = source->setup->host;
    int fd = host->meter_open(host, path);
    if (fd >= 0)
        meters_add(source, &access, domain, index, fd, joules_per_unit)->path = xstrdup(path);
    return MIN(fd, 0);
}

static void meter_close(struct meter *meter)
{
    if (meter->access->close)
        meter->access->close(meter->source->setup->host, meter->fd);
    else
        close(meter->fd);
    free(meter->path);
}

void meters_remove(struct meters *meters, struct meter *meter)
{
    AUTO_FREE char *column = column_of(meter);
    source_remove_column(meter->source, column);
    meter_close(meter);
    memmove(meter, meter + 1, (meters->all + --meters->count - meter) * sizeof(*meter));
}

void meters_close(struct source *source)
{
    METERS_FOREACH (meter, source->outputs->meters)
        if (meter->source == source)
            meter_close(meter);
}

bool meters_on_amd(const struct source *source)
{
    const char *model = source->setup->topology->model;
    return strstr(model, "AMD") || strstr(model, "Hygon");
}

void meters_report(const struct source *source, struct source_statuses *statuses)
{
    AUTO_BUF struct buf names = {0};
    struct source_status status = source->status;
    int cores = 0;
    METERS_FOREACH (meter, source->outputs->meters)
        if (meter->source == source && meter->domain == DOMAIN_CORE)
            cores++;
        else if (meter->source == source)
            buf_printf(&names, ", %s", meter->name);
    if (cores)
        buf_printf(&names, ", %d cores", cores);
    if (names.length)
        source_on(&status, "%s", names.data + 2);
    else if (!status.text[0])
        source_off(&status, NULL, "not needed: another source has the same meters");
    source_statuses_add(statuses, &status);
}

int meter_read(const struct meter *meter, uint64_t *raw)
{
    return meter->access->read(meter->source->setup->host, meter->fd, raw);
}

/* A file stays open after its driver was reloaded, or after it was replaced, and is then dead. */
bool meter_reopen(struct meter *meter, bool failed)
{
    struct host *host = meter->source->setup->host;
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

static double read_counter(struct meter *meter, int64_t now_ns)
{
    uint64_t raw;
    int result = meter_read(meter, &raw);
    if ((result < 0 || raw == meter->counter.last) && meter_reopen(meter, result < 0))
        result = meter_read(meter, &raw);
    if (result < 0) {
        meter->counter.known &= now_ns - meter->counter.last_ns < METER_STALE_NS;
        meter->late = meter->counter.known;
        return meter->late ? 0 : NAN;
    }
    meter->late = false;
    meter->alive |= raw != 0;
    return energy_counter_advance(&meter->counter, raw, now_ns);
}

void meters_read_counters(struct source *source, int64_t now_ns)
{
    if (!source->n_columns)
        return;
    METERS_FOREACH (meter, source->outputs->meters)
        if (meter->source == source)
            meter->joules = read_counter(meter, now_ns);
}

void meters_integrate_power(struct meters *meters, int64_t now_ns, int64_t span_ns)
{
    METERS_FOREACH (meter, meters) {
        if (!source_may_block(meter->source))
            continue;
        bool fresh = now_ns - meter->power_ns < METER_STALE_NS;
        meter->alive |= meter->power_w > 0;
        meter->joules = fresh ? meter->power_w * (double)span_ns / NS_PER_S : NAN;
    }
}
