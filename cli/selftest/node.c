#include "cli/selftest/node.h"

#include <hwloc.h>

#include "cli/client/client.h"
#include "collectors/source.h"
#include "collectors/tasks.h"
#include "collectors/topology.h"
#include "lib/util/alloc.h"

#define WATCH_US 500000
#define IDLE_SHARE 0.05

extern const struct source_driver cputime_source;

struct busy_clock {
    struct source_setup setup;
    struct source_outputs outputs;
    struct source source;
};

const double *node_busy_ns(struct tested_node *node)
{
    cputime_source.read(&node->busy_clock->source, node->host->monotonic_ns(node->host));
    return node->busy_clock->outputs.busy_ns;
}

double node_busy_s(const double *busy_ns, const struct cpus *cpus)
{
    double sum_ns = 0;
    CPUS_FOREACH (cpu, cpus)
        sum_ns = add_measured(sum_ns, busy_ns[cpu]);
    return sum_ns / NS_PER_S;
}

const json_t *node_source(const struct tested_node *node, const char *name)
{
    size_t i;
    json_t *source;
    json_array_foreach (json_object_get(node->status, "sources"), i, source)
        if (streq(json_get_text(source, "name"), name))
            return source;
    return NULL;
}

bool node_is_idle(const struct tested_node *node)
{
    return !node->other_jobs && node->busy_share <= IDLE_SHARE;
}

bool node_was_busy(const struct tested_node *node, double busy_s, double span_s)
{
    return busy_s > IDLE_SHARE * span_s * cpus_count(&node->topology->online);
}

/* Of equals the last is taken, since interrupts and services favour the first CPUs. */
static void watch_cpus(struct tested_node *node)
{
    struct busy_clock *clock = node->busy_clock = xcalloc(1, sizeof(*clock));
    clock->setup.host = node->host;
    clock->source = (struct source){&cputime_source, &clock->setup, &clock->outputs};
    cputime_source.open(&clock->source);
    node_busy_ns(node);
    int64_t start_ns = node->host->monotonic_ns(node->host);
    usleep(WATCH_US);
    const double *busy_ns = node_busy_ns(node);
    double span_s = (double)(node->host->monotonic_ns(node->host) - start_ns) / NS_PER_S;
    const struct cpus *online = &node->topology->online;
    node->busy_share = fmin(node_busy_s(busy_ns, online) / span_s / cpus_count(online), 1);
    node->quietest_cpu = cpus_next(&node->usable, -1);
    CPUS_FOREACH (cpu, &node->usable)
        if (busy_ns[cpu] <= busy_ns[node->quietest_cpu])
            node->quietest_cpu = cpu;
}

static void find_caches(struct tested_node *node)
{
    hwloc_topology_t machine;
    if (hwloc_topology_init(&machine) < 0)
        return;
    hwloc_obj_t object = hwloc_topology_load(machine) < 0
                             ? NULL
                             : hwloc_get_pu_obj_by_os_index(machine, node->quietest_cpu);
    for (; object; object = object->parent)
        if (hwloc_obj_type_is_dcache(object->type) && object->attr->cache.depth <= CACHE_LEVELS)
            node->cache_bytes[object->attr->cache.depth - 1] = object->attr->cache.size;
    hwloc_topology_destroy(machine);
}

int node_open(struct tested_node *node, const char *socket, const char *sysfs, struct error *error)
{
    int r;
    node->socket = socket;
    topology_prepare();
    if ((r = host_create(sysfs, &node->host, error)) < 0 ||
        (r = client_get(socket, "/v1/status", &node->status, error)) < 0 ||
        (r = client_get(socket, "/v1/events", &node->events, error)) < 0 ||
        (r = topology_load(NULL, &node->topology, error)) < 0)
        return r;
    node->admin = json_is_true(json_object_get(json_object_get(node->status, "caller"), "admin"));
    node->other_jobs = (int)fmax(json_get_figure(node->status, "jobs_running"), 0);
    node->memory_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    node->host->read_online(node->host, &node->topology->online);
    task_affinity(getpid(), &node->usable);
    cpus_intersect(&node->usable, &node->topology->online);
    if (!cpus_count(&node->usable))
        return FAIL(error, ENODEV, "none of the CPUs that this process may use is online");
    meter_files_find(&node->meter_files, node->host, node->topology->model);
    watch_cpus(node);
    find_caches(node);
    return 0;
}

void node_release(struct tested_node *node)
{
    if (node->busy_clock)
        cputime_source.close(&node->busy_clock->source);
    free(node->busy_clock);
    meter_files_release(&node->meter_files);
    topology_free(node->topology);
    if (node->host)
        node->host->destroy(node->host);
    json_decref(node->status);
    json_decref(node->events);
}
