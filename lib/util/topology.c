#include "lib/util/topology.h"

#include "lib/util/alloc.h"

static int compare_cpu(const void *cpu, const void *place)
{
    return *(const int *)cpu - ((const struct cpu_place *)place)->cpu;
}

const struct cpu_place *topology_find(const struct topology *topology, int cpu)
{
    if (!topology->n_cpus)
        return NULL;
    return bsearch(&cpu, topology->cpus, topology->n_cpus, sizeof(*topology->cpus), compare_cpu);
}

int topology_nth_package(const struct topology *topology, int socket)
{
    for (size_t i = 0; i < topology->n_cpus; i++) {
        size_t first = 0;
        while (topology->cpus[first].package != topology->cpus[i].package)
            first++;
        if (first == i && socket-- == 0)
            return topology->cpus[i].package;
    }
    return -1;
}

struct topology *topology_copy(const struct topology *topology)
{
    struct topology *copy = xmemdup(topology, 1, sizeof(*topology));
    copy->cpus = xmemdup(topology->cpus, topology->n_cpus, sizeof(*topology->cpus));
    return copy;
}

void topology_free(struct topology *topology)
{
    if (topology)
        free(topology->cpus);
    free(topology);
}
