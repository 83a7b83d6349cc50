/* Where each CPU lies in the machine. collectors/topology.h fills this in. */
#pragma once

#include "lib/util/cpus.h"

struct cpu_place {
    int cpu;     /* the kernel's number: hwloc's P# */
    int core;    /* hwloc's logical core number, L#, unique in the machine */
    int package; /* the kernel's number; where it gives none, hwloc's L# */
    int numa;    /* the kernel's number of its nearest memory node */
    int kind;    /* on hybrid CPUs, 0 for the most efficient kind; otherwise 0 */
};

struct topology {
    struct cpu_place *cpus; /* by ascending number; every CPU that has been seen online */
    size_t n_cpus;
    struct cpus online;
    int n_cores, n_packages, n_numa;
    char model[96];
};

/* The place of that CPU, or NULL. */
const struct cpu_place *topology_find(const struct topology *topology, int cpu);

/* The kernel's number of the package in that socket, counting from 0 in the order of their first
 * CPUs; -1 if there are not so many. */
int topology_nth_package(const struct topology *topology, int socket);

struct topology *topology_copy(const struct topology *topology);
void topology_free(struct topology *topology);
DEFINE_AUTO(struct topology *, topology_free)
