#include "collectors/events/machine.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define INTEL "GenuineIntel", 6
#define AMD "AuthenticAMD"
#define ARM_IMPLEMENTER 0x41

/* The CPUs of the built-in table, which must be known without libpfm4. The first match holds. */
static const struct {
    const char *pmu;
    const char *vendor; /* NULL for Arm, where the model is the part number */
    int family, first_model, last_model, first_stepping;
} models[] = {
    {"knl", INTEL, 0x57, 0x57},
    {"knm", INTEL, 0x85, 0x85},
    {"clx", INTEL, 0x55, 0x55, 5},
    {"skx", INTEL, 0x55, 0x55},
    {"icx", INTEL, 0x6a, 0x6c},
    {"spr", INTEL, 0x8f, 0x8f},
    {"emr", INTEL, 0xcf, 0xcf},
    {"amd64_fam17h_zen2", AMD, 23, 0x30, 0xff},
    {"amd64_fam19h_zen4", AMD, 25, 0x10, 0x1f},
    {"amd64_fam19h_zen4", AMD, 25, 0x60, 0xaf},
    {"amd64_fam19h_zen3", AMD, 25, 0x00, 0x5f},
    {"amd64_fam1ah_zen5", AMD, 26, 0x00, 0x4f},
    {"amd64_fam1ah_zen5", AMD, 26, 0x60, 0x7f},
    {"arm_n1", NULL, 0, 0xd0c, 0xd0c},
    {"arm_v1", NULL, 0, 0xd40, 0xd40},
    {"arm_n2", NULL, 0, 0xd49, 0xd49},
    {"arm_v2", NULL, 0, 0xd4f, 0xd4f},
};

/* What follows "key :" in /proc/cpuinfo, up to the end of the file; "" if it is absent. */
static const char *cpuinfo_field(const char *cpuinfo, const char *key)
{
    for (const char *line = cpuinfo; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        const char *rest = text_after(line, key);
        if (rest && *(rest += strspn(rest, " \t")) == ':')
            return rest + 1 + strspn(rest + 1, " \t");
    }
    return "";
}

static int cpuinfo_number(const char *cpuinfo, const char *key)
{
    return (int)strtol(cpuinfo_field(cpuinfo, key), NULL, 0);
}

static void format_id(struct machine *machine, const char *vendor, int family, int model,
                      int stepping)
{
    if (vendor)
        snprintf(machine->cpu_id, sizeof(machine->cpu_id), "%s-%d-%X-%X", vendor, family,
                 (unsigned)model, (unsigned)stepping);
    else
        snprintf(machine->cpu_id, sizeof(machine->cpu_id), "0x00000000%02x0f%03x0",
                 (unsigned)family, (unsigned)model);
}

static void identify(struct machine *machine, const char *cpuinfo)
{
    const char *field = cpuinfo_field(cpuinfo, "vendor_id");
    AUTO_FREE char *vendor = *field ? xstrndup(field, MIN(strcspn(field, "\n"), 16)) : NULL;
    int family = cpuinfo_number(cpuinfo, vendor ? "cpu family" : "CPU implementer");
    int model = cpuinfo_number(cpuinfo, vendor ? "model" : "CPU part");
    int stepping = cpuinfo_number(cpuinfo, "stepping");
    if (!family)
        return;
    format_id(machine, vendor, family, model, stepping);
    for (size_t i = 0; i < ARRAY_LEN(models) && !*machine->pmu; i++)
        if (streq(vendor, models[i].vendor) &&
            family == (vendor ? models[i].family : ARM_IMPLEMENTER) &&
            model >= models[i].first_model && model <= models[i].last_model &&
            stepping >= models[i].first_stepping)
            snprintf(machine->pmu, sizeof(machine->pmu), "%s", models[i].pmu);
}

struct cpus *machine_pmu_cpus(const struct machine *machine, const char *pmu, const char *file)
{
    char text[4096];
    struct cpus cpus;
    if (file_read(machine->sys_fd, text, sizeof(text), PMU_FOLDER "/%s/%s", pmu, file) < 0 ||
        cpus_parse(text, &cpus, NULL) < 0)
        return NULL;
    return xmemdup(&cpus, 1, sizeof(cpus));
}

void machine_read(struct machine *machine, int sys_fd, int proc_fd)
{
    struct statfs proc;
    bool live = fstatfs(proc_fd, &proc) == 0 && proc.f_type == PROC_SUPER_MAGIC;
    *machine = (struct machine){.live = live, .sys_fd = sys_fd};
    char cpuinfo[1024];
    file_read(proc_fd, cpuinfo, sizeof(cpuinfo), "cpuinfo");
    identify(machine, cpuinfo);

    machine->max_hz = 1e3 * file_number(sys_fd, "devices/system/cpu/cpu%d/cpufreq/cpuinfo_max_freq",
                                        cpuinfo_number(cpuinfo, "processor"));
    double mhz = strtod(cpuinfo_field(cpuinfo, "cpu MHz"), NULL);
    if (isnan(machine->max_hz) && mhz > 0)
        machine->max_hz = 1e6 * mhz;

    file_list(sys_fd, &machine->pmus, PMU_FOLDER);
    for (size_t i = 0; i < machine->pmus.count; i++) {
        const char *pmu = machine->pmus.names[i];
        AUTO_FREE struct cpus *cpus = machine_pmu_cpus(machine, pmu, "cpus");
        if (cpus || streq(pmu, "cpu"))
            texts_add(&machine->cores, pmu);
    }
}

void machine_name(struct machine *machine, const char *pmu)
{
    *machine = (struct machine){.named = true, .sys_fd = -1, .max_hz = NAN};
    snprintf(machine->pmu, sizeof(machine->pmu), "%s", pmu);
    for (size_t i = 0; i < ARRAY_LEN(models) && !*machine->cpu_id; i++)
        if (name_equal(pmu, models[i].pmu))
            format_id(machine, models[i].vendor,
                      models[i].vendor ? models[i].family : ARM_IMPLEMENTER, models[i].first_model,
                      models[i].first_stepping);
}

void machine_release(struct machine *machine)
{
    listing_release(&machine->pmus);
    texts_release(&machine->cores);
}
