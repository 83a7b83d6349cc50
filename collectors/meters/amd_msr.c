/* AMD's energy counter of each core, on kernels that lack the power_core PMU. */
#include "collectors/meters/meter_set.h"

#define MSR_POWER_UNIT 0xC0010299
#define MSR_CORE_ENERGY 0xC001029A

static int read_msr(int fd, off_t address, uint64_t *value)
{
    return pread(fd, value, sizeof(*value), address) == sizeof(*value) ? 0 : -EIO;
}

static int read_core(UNUSED struct host *host, int fd, struct meter_value *value)
{
    int result = read_msr(fd, MSR_CORE_ENERGY, &value->raw);
    value->raw &= UINT32_MAX;
    return result;
}

static void open_msr(struct source *source)
{
    static const struct meter_access access = {read_core};
    const struct source_setup *setup = source->setup;
    struct source_status *status = &source->status;
    if (!meters_lack(source, DOMAIN_CORE))
        return;
    if (!meters_on_amd(source) || !meters_have(source, DOMAIN_PACKAGE)) {
        source_off(status, NULL, "only AMD processors with RAPL measure each core's energy");
        return;
    }
    struct cpus seen_cores = {0};
    CPUS_FOREACH (cpu, &setup->topology->online) {
        int core = topology_find(setup->topology, cpu)->core;
        if (cpus_has(&seen_cores, core))
            continue;
        cpus_add(&seen_cores, core);
        uint64_t unit = 0;
        AUTO_CLOSE int fd = setup->host->msr_open(setup->host, cpu);
        if (fd < 0 || read_msr(fd, MSR_POWER_UNIT, &unit) < 0 || !unit) {
            source_off(status,
                       "Use Linux 6.13 or later, or load the msr module and give the service "
                       "CAP_SYS_RAWIO and /dev/cpu. Until then each core's power is apportioned.",
                       "cannot read the energy register through /dev/cpu/%d/msr", cpu);
            break;
        }
        double joules_per_unit = 1.0 / (double)(UINT64_C(1) << (unit >> 8 & 0x1f));
        meters_add(source, &access, DOMAIN_CORE, core, take_fd(&fd), joules_per_unit)
            ->counter.range = UINT64_C(1) << 32;
    }
    meters_commit(source, 0);
}

const struct source_driver amd_msr_source = ENERGY_COUNTER_DRIVER("amd-msr", open_msr);
