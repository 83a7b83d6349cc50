#include "collectors/reserved_cpus.h"

#include <libgen.h>

#include "collectors/cgroup.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

/* Where slurmd confines itself under CoreSpecCount or CpuSpecList, from the folder that holds the
 * jobs: on cgroup v1, and on v2. */
static const char *const slurmd_cgroups[] = {"system", "../slurmd.service"};

static struct cpus all_but(const struct cpus *online, const struct cpus *cpus)
{
    struct cpus rest = {0};
    CPUS_FOREACH (cpu, online)
        if (!cpus_has(cpus, cpu))
            cpus_add(&rest, cpu);
    return rest;
}

static void add_minority(struct cpus *reserved, const struct cpus *cpus, const struct cpus *online)
{
    if (2 * cpus_count(cpus) <= cpus_count(online))
        cpus_unite(reserved, cpus);
}

void reserved_cpus_add(const char *path, const struct cpus *own, const struct cpus *online,
                       struct cpus *reserved)
{
    AUTO_FREE char *copy = xstrdup(path);
    char *top = dirname(copy);
    /* Slurm's folder of a user has only the CPUs of that user's jobs. */
    const char *name = strrchr(top, '/');
    if (name && text_after(name, "/uid_"))
        top = dirname(top);

    struct cpus cpus, rest;
    if (cgroup_cpuset(top, &cpus)) {
        rest = all_but(online, &cpus);
        add_minority(reserved, &rest, online);
    }
    for (size_t i = 0; strstr(top, "slurm") && i < ARRAY_LEN(slurmd_cgroups); i++) {
        AUTO_FREE char *slurmd = xasprintf("%s/%s", top, slurmd_cgroups[i]);
        if (!cgroup_cpuset(slurmd, &cpus))
            continue;
        /* With SlurmdOffSpec it runs on the jobs' CPUs, and otherwise on the reserved ones. */
        rest = all_but(online, &cpus);
        add_minority(reserved, cpus_within(own, &rest) ? &cpus : &rest, online);
    }
}
