#include "collectors/meters/meter_set.h"

#include "lib/util/alloc.h"

struct meters *meters_new(void)
{
    return xcalloc(1, sizeof(struct meters));
}

void meters_free(struct meters *meters)
{
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        free(meters->incomplete[domain]);
    free(meters->all);
    free(meters);
}

bool meters_lack(const struct source *source, int domain)
{
    const struct meters *meters = source->outputs->meters;
    bool any = false, faulty = domain < DOMAIN_COUNT && meters->incomplete[domain];
    METERS_FOREACH (meter, meters)
        if (meter->domain == domain && meter->source != source) {
            any = true;
            faulty |= meter->fault;
        }
    return !any || faulty;
}

bool meters_have(const struct source *source, int domain)
{
    METERS_FOREACH (meter, source->outputs->meters)
        if (meter->domain == domain)
            return true;
    return false;
}

static bool is_of(const struct meter *meter, const struct source *source, int domain)
{
    return meter->source == source && meter->domain == domain;
}

static int count_at(const struct source *source, int domain, int index)
{
    int count = 0;
    METERS_FOREACH (meter, source->outputs->meters)
        count += is_of(meter, source, domain) && meter->index == index;
    return count;
}

static char *column_of(const struct meter *meter)
{
    return xasprintf("meter:%s_uj", meter->name);
}

struct meter *meters_add(struct source *source, const struct meter_access *access, int domain,
                         int index, int fd, double joules_per_unit)
{
    struct meters *meters = source->outputs->meters;
    int twins = index >= 0 && domain <= DOMAIN_DRAM ? count_at(source, domain, index) : 0;
    struct meter *meter = APPEND(meters->all, meters->count);
    *meter = (struct meter){
        .domain = domain,
        .index = index,
        .package = domain <= DOMAIN_DRAM ? index : -1,
        .core = domain == DOMAIN_CORE ? index : -1,
        .fd = fd,
        .counter = {joules_per_unit, 0, domain == DOMAIN_NODE ? HIGHEST_NODE_W : HIGHEST_PART_W},
        .source = source,
        .access = access,
        .power_w = NAN,
        .joules = NAN};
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

int meters_add_file(struct source *source, int domain, int index, const char *path,
                    double joules_per_unit)
{
    struct host *host = source->setup->host;
    int fd = host->meter_open(host, path);
    if (fd >= 0)
        meters_add(source, &meter_file_access, domain, index, fd, joules_per_unit)->path =
            xstrdup(path);
    return MIN(fd, 0);
}

void meters_remove(struct meters *meters, struct meter *meter)
{
    AUTO_FREE char *column = column_of(meter);
    source_remove_column(meter->source, column);
    meter_close(meter);
    memmove(meter, meter + 1, (meters->all + --meters->count - meter) * sizeof(*meter));
}

static int count_on(const struct source *source, int domain, int package)
{
    int count = 0;
    METERS_FOREACH (meter, source->outputs->meters)
        count += is_of(meter, source, domain) && meter->package == package;
    return count;
}

/* Each package needs a meter, and as many as any other where each die has its own. */
static char *find_missing_package(const struct source *source, int domain)
{
    const struct topology *topology = source->setup->topology;
    int dies = 0;
    METERS_FOREACH (meter, source->outputs->meters)
        if (is_of(meter, source, domain))
            dies = MAX(dies, count_on(source, domain, meter->package));
    for (int socket = 0; socket < topology->n_packages; socket++) {
        int package = topology_nth_package(topology, socket);
        int count = count_on(source, domain, package);
        if (package >= 0 && count < dies)
            return xasprintf("there is no meter %s-%d%s", domain_names[domain],
                             source_may_block(source) ? socket : package,
                             count ? " for one of the dies" : "");
    }
    return NULL;
}

/* What the source's meters of that domain leave out, or NULL. */
static char *find_missing(const struct source *source, int domain, int gpus)
{
    if (count_at(source, domain, -1))
        return NULL;
    if (domain <= DOMAIN_DRAM)
        return find_missing_package(source, domain);
    int expected = domain == DOMAIN_GPU ? gpus : source->setup->topology->n_packages;
    METERS_FOREACH (meter, source->outputs->meters)
        if (is_of(meter, source, domain))
            expected = MAX(expected, meter->index);
    for (int index = 0; index < expected; index++)
        if (!count_at(source, domain, index))
            return xasprintf("there is no meter %s-%d", domain_names[domain], index);
    return NULL;
}

/* Removes the domain's meters of that source or, with `others`, of all but it. */
static void remove_domain(struct source *source, int domain, bool others)
{
    struct meters *meters = source->outputs->meters;
    for (size_t i = meters->count; i-- > 0;) {
        struct meter *meter = &meters->all[i];
        if (meter->domain != domain || (meter->source != source) != others)
            continue;
        source_off(&meter->source->status, NULL, "not used: another source has the same meters");
        meters_remove(meters, meter);
    }
}

static void commit_domain(struct source *source, int domain, int gpus)
{
    struct meters *meters = source->outputs->meters;
    bool own = false, others = false, faulty = false;
    METERS_FOREACH (meter, meters) {
        others |= meter->domain == domain && meter->source != source;
        if (!is_of(meter, source, domain))
            continue;
        own = true;
        meter_probe(meter);
        faulty |= meter->fault;
    }
    if (!own)
        return;
    AUTO_FREE char *missing = domain < DOMAIN_COUNT ? find_missing(source, domain, gpus) : NULL;
    bool wins = !others || !(faulty || missing);
    remove_domain(source, domain, wins);
    if (wins && domain < DOMAIN_COUNT)
        replace_string(&meters->incomplete[domain], missing);
}

void meters_commit(struct source *source, int gpus)
{
    for (int domain = 0; domain <= DOMAIN_CORE; domain++)
        commit_domain(source, domain, gpus);
}

bool meters_on_amd(const struct source *source)
{
    const char *model = source->setup->topology->model;
    return strstr(model, "AMD") || strstr(model, "Hygon");
}

void meters_read_counters(struct source *source, int64_t now_ns)
{
    if (!source->n_columns)
        return;
    METERS_FOREACH (meter, source->outputs->meters)
        if (meter->source == source && meter->domain != DOMAIN_CORE)
            meter_read_counter(meter, now_ns);
}

void meters_close(struct source *source)
{
    METERS_FOREACH (meter, source->outputs->meters)
        if (meter->source == source)
            meter_close(meter);
}

static void report_faults(const struct source *source, int domain, struct source_statuses *statuses)
{
    static const char *const rows[] = {"package-energy", "dram-energy", "node-energy", "gpu-energy",
                                       "core-energy"};
    const struct meters *meters = source->outputs->meters;
    const char *missing = domain < DOMAIN_COUNT ? meters->incomplete[domain] : NULL;
    AUTO_BUF struct buf text = {0};
    bool own = false, broken = false;
    METERS_FOREACH (meter, meters) {
        enum meter_fault fault = meter_fault(meter);
        own |= is_of(meter, source, domain);
        if (is_of(meter, source, domain) && fault) {
            broken |= fault != METER_LACKS_GPUS && fault != METER_IN_PACKAGE;
            buf_puts(&text, ", ");
            meter_explain(meter, &text);
        }
    }
    if (own && missing)
        buf_printf(&text, ", %s", missing);
    if (!text.length)
        return;
    struct source_status status = {rows[domain]};
    const char *remedy = NULL;
    if (missing)
        remedy = "Look in the kernel's log for why it is not listed. Until it is, the others are "
                 "not given for the whole.";
    else if (broken)
        remedy = "Look in the kernel's log and the firmware's power settings. The meter is used "
                 "again as soon as it works.";
    source_off(&status, remedy, "%s: %s", source->driver->name, text.data + 2);
    source_statuses_add(statuses, &status);
}

void meters_report(const struct source *source, struct source_statuses *statuses)
{
    AUTO_BUF struct buf names = {0};
    struct source_status status = source->status;
    int cores = 0;
    bool slow = false;
    METERS_FOREACH (meter, source->outputs->meters) {
        if (meter->source != source || meter_fault(meter))
            continue;
        if (meter->domain == DOMAIN_CORE)
            cores++;
        else
            buf_printf(&names, ", %s", meter->name);
        if (meter->average_s > 0)
            buf_printf(&names, " (an average over %g s, so a job's first %g s are left out)",
                       meter->average_s, meter->average_s);
        slow |= meter->average_s > 0;
    }
    if (cores)
        buf_printf(&names, ", %d cores", cores);
    if (names.length)
        source_on(&status, "%s", names.data + 2);
    else if (source->n_columns)
        source_off(&status, NULL, "none of its meters works");
    else if (!status.text[0])
        source_off(&status, NULL, "not needed: another source has the same meters");
    if (slow)
        status.remedy = "Write a shorter time, in milliseconds, to power1_average_interval.";
    source_statuses_add(statuses, &status);
    for (int domain = 0; domain <= DOMAIN_CORE; domain++)
        report_faults(source, domain, statuses);
}
