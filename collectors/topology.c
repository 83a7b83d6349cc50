#include "collectors/topology.h"

#include <hwloc.h>

#include "lib/util/alloc.h"

DEFINE_AUTO(hwloc_topology_t, hwloc_topology_destroy)

void topology_prepare(void)
{
    setenv("HWLOC_PLUGINS_PATH", "", 1);
}

static int nearest_numa(hwloc_obj_t object)
{
    while (object && !object->memory_first_child)
        object = object->parent;
    while (object && object->type != HWLOC_OBJ_NUMANODE)
        object = object->memory_first_child;
    return object ? (int)object->os_index : 0;
}

/* Whether each package has a number of its own. POWER's physical_package_id may be -1 for all. */
static bool packages_are_numbered(hwloc_topology_t machine)
{
    for (hwloc_obj_t each = NULL;
         (each = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_PACKAGE, each));) {
        if (each->os_index > INT32_MAX)
            return false;
        for (hwloc_obj_t other = each->prev_cousin; other; other = other->prev_cousin)
            if (other->os_index == each->os_index)
                return false;
    }
    return true;
}

static struct cpu_place place_of(hwloc_topology_t machine, hwloc_obj_t pu, bool numbered)
{
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(machine, HWLOC_OBJ_CORE, pu);
    hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(machine, HWLOC_OBJ_PACKAGE, pu);
    return (struct cpu_place){
        .cpu = (int)pu->os_index,
        .core = (int)(core ? core : pu)->logical_index,
        .package = package ? (int)(numbered ? package->os_index : package->logical_index) : 0,
        .numa = nearest_numa(pu),
        .kind = MAX(hwloc_cpukinds_get_by_cpuset(machine, pu->cpuset, 0), 0),
    };
}

static int compare_places(const void *a, const void *b)
{
    return ((const struct cpu_place *)a)->cpu - ((const struct cpu_place *)b)->cpu;
}

int topology_load(const struct topology *earlier, struct topology **loaded, struct error *error)
{
    AUTO(hwloc_topology_destroy) hwloc_topology_t machine = NULL;
    if (hwloc_topology_init(&machine) < 0)
        return FAIL(error, errno, "hwloc cannot start: %m");
    hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    hwloc_topology_set_cache_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_NONE);
    /* That component visits every CPU in turn, which would disturb the jobs on them. */
    hwloc_topology_set_components(machine, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (hwloc_topology_load(machine) < 0)
        return FAIL(error, errno, "hwloc cannot read the topology: %m");

    struct topology *topology = xcalloc(1, sizeof(*topology));
    bool numbered = packages_are_numbered(machine);
    for (hwloc_obj_t pu = NULL; (pu = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_PU, pu));) {
        *APPEND(topology->cpus, topology->n_cpus) = place_of(machine, pu, numbered);
        cpus_add(&topology->online, (int)pu->os_index);
    }
    for (size_t i = 0; earlier && i < earlier->n_cpus; i++)
        if (!cpus_has(&topology->online, earlier->cpus[i].cpu))
            *APPEND(topology->cpus, topology->n_cpus) = earlier->cpus[i];
    if (topology->n_cpus)
        qsort(topology->cpus, topology->n_cpus, sizeof(*topology->cpus), compare_places);

    int cores = hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_CORE);
    topology->n_cores = cores > 0 ? cores : cpus_count(&topology->online);
    topology->n_packages = MAX(hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_PACKAGE), 1);
    topology->n_numa = hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_NUMANODE);
    hwloc_obj_t package = hwloc_get_obj_by_type(machine, HWLOC_OBJ_PACKAGE, 0);
    const char *model = package ? hwloc_obj_get_info_by_name(package, "CPUModel") : NULL;
    snprintf(topology->model, sizeof(topology->model), "%s", model ? model : "");
    *loaded = topology;
    return 0;
}
