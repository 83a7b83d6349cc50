#include "tests/support/scripted.h"

#include <linux/perf_event.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "collectors/file.h"
#include "collectors/topology.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/json.h"
#include "tests/support/scripted_work.h"

static const struct {
    const char *name;
    uint32_t type;
    uint64_t config;
    double rate;
} generic[] = {
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 2e9},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, 3e9},
    {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES, 1e7},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, 1e6},
    {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 4e8},
    {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, 4e6},
    {"context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, 1e4},
    {"cpu-migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS, 1e3},
    {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, 1e5},
};

struct scripted_group {
    int cpu, hardware;
    bool enabled, frozen;
    int64_t updated_ns;
    double enabled_ns, running_ns;
    size_t count;
    struct {
        struct perf_request request;
        double rate, value;
    } events[GROUP_LIMIT];
};

struct scripted {
    struct host host;
    json_t *script;
    ino_t inode;
    int64_t now_ns, delayed_ns; /* the last look at the clock; the time lost to slow reads since */
    unsigned reads;
    _Atomic int64_t wall_offset_us;
    struct cpus present, online;
    int free_counters;
    double multiplex, busy[CPU_LIMIT], busy_ns[CPU_LIMIT];
    struct scripted_group **groups; /* by the leader's descriptor */
    size_t n_groups;
};

static double setting(const struct scripted *machine, const char *key, double fallback)
{
    double value = json_get_figure(machine->script, key);
    return isnan(value) ? fallback : value;
}

static struct cpus list_of(const char *text)
{
    struct cpus cpus = {0};
    cpus_parse(text ? text : "", &cpus, NULL);
    return cpus;
}

/* Whether a hybrid machine has that event's PMU on the CPU. A generic event that names no PMU goes
 * to the first. */
static bool counts_here(const struct scripted *machine, const struct perf_request *request)
{
    json_t *pmus = json_object_get(machine->script, "pmus");
    char type[24];
    bool plain = request->type == PERF_TYPE_HARDWARE;
    snprintf(type, sizeof(type), "%u", plain ? (unsigned)(request->config >> 32) : request->type);
    json_t *list = streq(type, "0") ? json_object_iter_value(json_object_iter(pmus))
                                    : json_object_get(pmus, type);
    struct cpus cpus = list_of(json_string_value(list));
    return !list || cpus_has(&cpus, request->cpu);
}

/* NAN unless the event is one of the script's `meters`. */
static double meter_rate(const struct scripted *machine, const struct perf_request *request)
{
    char code[48];
    snprintf(code, sizeof(code), "%u:0x%llx", request->type, (unsigned long long)request->config);
    return json_get_figure(json_object_get(machine->script, "meters"), code);
}

/* NAN for an event that the machine lacks. */
static double rate_of(const struct scripted *machine, const struct perf_request *request)
{
    const json_t *rates = json_object_get(machine->script, "rates");
    uint64_t config =
        request->config & (request->type == PERF_TYPE_HARDWARE ? UINT32_MAX : UINT64_MAX);
    char code[48];
    snprintf(code, sizeof(code), "%u:0x%llx", request->type, (unsigned long long)config);
    double steady = meter_rate(machine, request);
    if (!isnan(steady))
        return steady;
    double busy = counts_here(machine, request) ? machine->busy[request->cpu] : 0;
    for (size_t i = 0; i < ARRAY_LEN(generic); i++)
        if (generic[i].type == request->type && generic[i].config == config)
            return busy * (json_object_get(rates, generic[i].name)
                               ? json_get_figure(rates, generic[i].name)
                               : generic[i].rate);
    if (!json_object_get(rates, code) &&
        json_is_true(json_object_get(machine->script, "any_event")))
        return busy * (double)(config % 1000 + 1) * 1e6;
    return busy * json_get_figure(rates, code);
}

static void advance(const struct scripted *machine, struct scripted_group *group)
{
    double span_ns = (double)(machine->now_ns - group->updated_ns);
    group->updated_ns = machine->now_ns;
    if (!group->enabled || group->frozen)
        return;
    double share = !group->hardware                           ? 1
                   : group->hardware > machine->free_counters ? 0
                                                              : machine->multiplex;
    group->enabled_ns += span_ns;
    group->running_ns += share * span_ns;
    for (size_t i = 0; i < group->count; i++)
        group->events[i].value += fmax(group->events[i].rate, 0) * share * span_ns / NS_PER_S;
}

static void apply(struct scripted *machine)
{
    json_t *busy = json_object_get(machine->script, "busy"), *load;
    struct cpus offline = list_of(json_get_text(machine->script, "offline"));
    const char *list;
    machine->online = (struct cpus){0};
    CPUS_FOREACH (cpu, &machine->present) {
        machine->busy[cpu] = json_is_object(busy) ? 0 : setting(machine, "busy", 1);
        if (!cpus_has(&offline, cpu))
            cpus_add(&machine->online, cpu);
    }
    json_object_foreach (busy, list, load) {
        struct cpus cpus = list_of(list);
        CPUS_FOREACH (cpu, &cpus)
            machine->busy[cpu] = json_number_value(load);
    }
    machine->multiplex = setting(machine, "multiplex", 1);
    machine->free_counters =
        (int)(setting(machine, "counters", 8) - setting(machine, "reserved", 0));
    machine->wall_offset_us = (int64_t)(setting(machine, "wall_offset_s", 0) * US_PER_S);
    for (size_t fd = 0; fd < machine->n_groups; fd++) {
        struct scripted_group *group = machine->groups[fd];
        if (!group)
            continue;
        group->frozen |= cpus_has(&offline, group->cpu);
        for (size_t i = 0; i < group->count; i++)
            group->events[i].rate = rate_of(machine, &group->events[i].request);
    }
}

static bool load_script(struct scripted *machine)
{
    const char *path = getenv("CORETALLY_SCRIPT");
    struct stat status;
    if (!path || stat(path, &status) < 0 || status.st_ino == machine->inode)
        return false;
    for (size_t fd = 0; fd < machine->n_groups; fd++)
        if (machine->groups[fd])
            advance(machine, machine->groups[fd]);
    /* Held open, so that its inode number cannot come back. */
    static int held = -1;
    close_fd(&held);
    held = open(path, O_RDONLY | O_CLOEXEC);
    fstat(held, &status);
    machine->inode = status.st_ino;
    json_decref(machine->script);
    machine->script = json_loadfd(held, 0, NULL);
    return true;
}

/* Counters stand still between two looks at the clock, as if all were read in one instant. */
static int64_t monotonic_ns(struct host *host)
{
    struct scripted *machine = (struct scripted *)host;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (gettid() != getpid())
        return now_ns;
    for (int cpu = 0; machine->now_ns && cpu < host->cpu_limit; cpu++)
        machine->busy_ns[cpu] += machine->busy[cpu] * (double)(now_ns - machine->now_ns);
    machine->now_ns = now_ns;
    machine->delayed_ns = 0;
    if (load_script(machine))
        apply(machine);
    return now_ns;
}

static int64_t wall_us(struct host *host)
{
    return clock_ns(CLOCK_REALTIME) / NS_PER_US + ((struct scripted *)host)->wall_offset_us;
}

static int perf_open(struct host *host, const struct perf_request *request, int leader)
{
    struct scripted *machine = (struct scripted *)host;
    bool hardware = request->type != PERF_TYPE_SOFTWARE;
    double rate = rate_of(machine, request);
    if (json_is_true(json_object_get(machine->script, "denied")))
        return -EACCES;
    if (!cpus_has(&machine->online, request->cpu))
        return -ENODEV;
    if (isnan(rate))
        return -ENOENT;
    if (leader >= 0 &&
        machine->groups[leader]->hardware + hardware > setting(machine, "counters", 8))
        return -EINVAL;
    int fd = eventfd(0, EFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    while (machine->n_groups <= (size_t)fd)
        (void)APPEND(machine->groups, machine->n_groups);
    if (leader < 0)
        machine->groups[fd] = xcalloc(1, sizeof(struct scripted_group));
    struct scripted_group *group = machine->groups[leader < 0 ? fd : leader];
    group->cpu = request->cpu;
    group->hardware += hardware;
    group->events[group->count].request = *request;
    group->events[group->count++].rate = rate;
    return fd;
}

/* What the self-test's loads have added to an event. A meter sees every CPU's. */
static double count_of_work(const struct scripted *machine, const struct perf_request *request)
{
    char code[48];
    snprintf(code, sizeof(code), "%u:0x%llx", request->type, (unsigned long long)request->config);
    for (size_t i = 0; i < ARRAY_LEN(generic); i++)
        if (generic[i].type == request->type && generic[i].config == request->config)
            return machine->multiplex * work_count(machine->script, generic[i].name, request->cpu);
    return work_count(machine->script, code, -1);
}

/* Every third read of CPU 0's counters is slow. Returns what a meter has counted in such time. */
static double delay_read(struct scripted *machine, const struct scripted_group *group)
{
    double delay_ms = setting(machine, "slow_read_ms", 0);
    if (delay_ms == 0)
        return 0;
    double rate = meter_rate(machine, &group->events[0].request);
    if (isnan(rate) && group->cpu == 0 && machine->reads++ % 3 == 0) {
        usleep((useconds_t)(delay_ms * 1e3));
        machine->delayed_ns += (int64_t)(delay_ms * NS_PER_MS);
    }
    return fmax(rate, 0) * (double)machine->delayed_ns / NS_PER_S;
}

static int perf_read(struct host *host, int leader, struct group_values *values)
{
    struct scripted *machine = (struct scripted *)host;
    struct scripted_group *group = machine->groups[leader];
    advance(machine, group);
    values->count = group->count;
    values->enabled_ns = (uint64_t)group->enabled_ns;
    values->running_ns = (uint64_t)group->running_ns;
    for (size_t i = 0; i < group->count; i++)
        values->values[i] =
            (uint64_t)(group->events[i].value + count_of_work(machine, &group->events[i].request));
    values->values[0] += (uint64_t)delay_read(machine, group);
    return 0;
}

static int perf_enable(struct host *host, int leader, bool enable)
{
    struct scripted *machine = (struct scripted *)host;
    struct scripted_group *group = machine->groups[leader];
    advance(machine, group);
    group->enabled = enable;
    /* On a real machine some time passes before the next read. */
    group->updated_ns -= enable && !group->enabled_ns ? 10 : 0;
    return 0;
}

static void perf_close(struct host *host, int fd)
{
    free(TAKE(((struct scripted *)host)->groups[fd]));
    close(fd);
}

static int meter_open(struct host *host, const char *path)
{
    int fd = work_open_energy_file(((struct scripted *)host)->script, path);
    fd = fd >= 0 ? fd : openat(host->meter_fd, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* Init's files are in proc/1 under --sysfs. There is no Lustre. */
static int stats_open(struct host *host, enum stats_file file, UNUSED const char *name)
{
    if (file == STATS_LUSTRE)
        return -ENOENT;
    return meter_open(host, file == STATS_MOUNTS ? "proc/1/mountstats" : "proc/1/mountinfo");
}

/* A sparse file under --sysfs stands for the registers. */
static int msr_open(struct host *host, int cpu)
{
    char path[32];
    snprintf(path, sizeof(path), "msr/%d", cpu);
    return meter_open(host, path);
}

static int read_online(struct host *host, struct cpus *online)
{
    *online = ((struct scripted *)host)->online;
    return 0;
}

static int read_stat(struct host *host, struct buf *text)
{
    const struct scripted *machine = (struct scripted *)host;
    double ticks_per_ns = (double)sysconf(_SC_CLK_TCK) / NS_PER_S;
    buf_clear(text);
    buf_puts(text, "cpu  0 0 0 0 0 0 0 0 0 0\n");
    CPUS_FOREACH (cpu, &machine->online)
        buf_printf(
            text, "cpu%d %lld 0 0 12345 0 0 0 0 0 0\n", cpu,
            (long long)((machine->busy_ns[cpu] + work_done(WORK_CPU_NS, cpu)) * ticks_per_ns));
    return (int)text->length;
}

static void destroy(struct host *host)
{
    struct scripted *machine = (struct scripted *)host;
    close_fd(&host->sys_fd);
    close_fd(&host->meter_fd);
    close_fd(&host->proc_fd);
    json_decref(machine->script);
    free(machine->groups);
    free(machine);
}

static int load_topology(struct scripted *machine, struct error *error)
{
    const char *source = json_get_text(machine->script, "topology");
    source = source ? source : "pack:1 core:4 pu:1";
    setenv(strstr(source, ".xml") ? "HWLOC_XMLFILE"
           : *source == '/'       ? "HWLOC_FSROOT"
                                  : "HWLOC_SYNTHETIC",
           source, 1);
    AUTO(topology_free) struct topology *topology = NULL;
    int result = topology_load(NULL, &topology, error);
    if (result < 0)
        return result;
    machine->present = topology->online;
    CPUS_FOREACH (cpu, &machine->present)
        machine->host.cpu_limit = cpu + 1;
    return 0;
}

int host_create(const char *meter_root, struct host **host, struct error *error)
{
    struct scripted *machine = xcalloc(1, sizeof(*machine));
    load_script(machine);
    const char *sys = json_get_text(machine->script, "sys");
    machine->host = (struct host){
        .sys_fd = sys ? open(sys, O_RDONLY | O_CLOEXEC) : -1,
        .meter_fd = open(meter_root, O_RDONLY | O_CLOEXEC),
        .proc_fd = open("/proc", O_RDONLY | O_CLOEXEC),
        .perf_open = perf_open,
        .meter_open = meter_open,
        .stats_open = stats_open,
        .msr_open = msr_open,
        .perf_read = perf_read,
        .perf_enable = perf_enable,
        .perf_close = perf_close,
        .read_online = read_online,
        .read_stat = read_stat,
        .monotonic_ns = monotonic_ns,
        .wall_us = wall_us,
        .destroy = destroy,
    };
    machine->host.cpuinfo_fd = machine->host.sys_fd;
    /* The real machine's meters are no part of this one. */
    if (streq(meter_root, "/sys"))
        close_fd(&machine->host.meter_fd);
    *host = &machine->host;
    int result = load_topology(machine, error);
    apply(machine);
    return result;
}
