/* The machine that events are encoded for: this one, a saved copy of one's /sys and /proc, or a
 * CPU that is only named. */
#pragma once

#include "collectors/file.h"
#include "lib/events/names.h"
#include "lib/runs/run.h"
#include "lib/util/cpus.h"

#define PMU_FOLDER "bus/event_source/devices"

struct machine {
    bool named; /* then sysfs is not read */
    bool live;  /* it is the machine that we run on, so libpfm4 may ask the CPU what it is */
    int sys_fd;
    enum cpu_family family;
    char pmu[64];    /* libpfm4's name for the core PMU; "" if it is not one that we know */
    char cpu_id[64]; /* as mapfile.csv has it: GenuineIntel-6-55-4, a MIDR or a PVR; or "" */
    double max_hz;
    struct listing pmus; /* those in sysfs */
    struct texts cores;  /* those of them that are core PMUs; several on a hybrid CPU */
};

void machine_read(struct machine *machine, int sys_fd, int proc_fd);
void machine_name(struct machine *machine, const char *pmu);
void machine_release(struct machine *machine);

static inline bool machine_is_here(const struct machine *machine)
{
    return !machine->named;
}

/* The CPUs in a PMU's `cpus` or `cpumask` file, or NULL. The caller frees them. */
struct cpus *machine_pmu_cpus(const struct machine *machine, const char *pmu, const char *file);
