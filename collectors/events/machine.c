#include "collectors/events/machine.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"

/* A CPU as /proc/cpuinfo numbers it. On Arm, `family` is the implementer and `model` the part. On
 * POWER, `model` and `stepping` are the halves of the PVR. */
struct model {
    const char *vendor;
    int family, model, stepping;
};

#define INTEL_VENDOR "GenuineIntel"
#define AMD_VENDOR "AuthenticAMD"
#define ARM_VENDOR "Arm"
#define POWER_VENDOR "POWER"

/* The CPUs of the built-in table, which must be known without libpfm4. The first match holds. */
static const struct {
    const char *pmu;
    struct model first;
    int last_model; /* 0 if there is only the first */
} models[] = {
    {"knl", {INTEL_VENDOR, 6, 0x57}},
    {"knm", {INTEL_VENDOR, 6, 0x85}},
    {"hsw_ep", {INTEL_VENDOR, 6, 0x3f}},
    {"bdw_ep", {INTEL_VENDOR, 6, 0x4f}},
    {"clx", {INTEL_VENDOR, 6, 0x55, 5}},
    {"skx", {INTEL_VENDOR, 6, 0x55}},
    {"icx", {INTEL_VENDOR, 6, 0x6a}, 0x6c},
    {"spr", {INTEL_VENDOR, 6, 0x8f}},
    {"emr", {INTEL_VENDOR, 6, 0xcf}},
    {"gnr", {INTEL_VENDOR, 6, 0xad}, 0xae},
    {"srf", {INTEL_VENDOR, 6, 0xaf}},
    {"amd64_fam17h_zen1", {AMD_VENDOR, 23, 0x00}, 0x2f},
    {"amd64_fam17h_zen2", {AMD_VENDOR, 23, 0x30}, 0xff},
    {"amd64_fam19h_zen4", {AMD_VENDOR, 25, 0x10}, 0x1f},
    {"amd64_fam19h_zen4", {AMD_VENDOR, 25, 0x60}, 0xaf},
    {"amd64_fam19h_zen3", {AMD_VENDOR, 25, 0x00}, 0x5f},
    {"amd64_fam1ah_zen5", {AMD_VENDOR, 26, 0x00}, 0x4f},
    {"amd64_fam1ah_zen5", {AMD_VENDOR, 26, 0x60}, 0x7f},
    {"arm_n1", {ARM_VENDOR, 0x41, 0xd0c}},
    {"arm_v1", {ARM_VENDOR, 0x41, 0xd40}},
    {"arm_n2", {ARM_VENDOR, 0x41, 0xd49}},
    {"arm_v2", {ARM_VENDOR, 0x41, 0xd4f}},
    {"arm_a64fx", {ARM_VENDOR, 0x46, 0x001}},
    {"power8", {POWER_VENDOR, 0, 0x4b}, 0x4d},
    {"power9", {POWER_VENDOR, 0, 0x4e}},
    {"power10", {POWER_VENDOR, 0, 0x80}, 0x82},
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

static enum cpu_family family_of(const char *vendor, const char *pmu)
{
    if (streq(vendor, INTEL_VENDOR))
        return name_after(pmu, "kn") ? FAMILY_XEON_PHI : FAMILY_INTEL;
    /* Hygon's CPUs are Zen 1, and Linux drives them as such. */
    if (streq(vendor, AMD_VENDOR) || streq(vendor, "HygonGenuine") || name_after(pmu, "amd64"))
        return FAMILY_AMD;
    if (streq(vendor, ARM_VENDOR) || name_after(pmu, "arm"))
        return FAMILY_ARM;
    return streq(vendor, POWER_VENDOR) || name_after(pmu, "power") ? FAMILY_POWER : FAMILY_UNKNOWN;
}

static void set_model(struct machine *machine, const struct model *cpu)
{
    machine->family = family_of(cpu->vendor, machine->pmu);
    unsigned family = cpu->family, model = cpu->model, stepping = cpu->stepping;
    if (machine->family == FAMILY_ARM)
        snprintf(machine->cpu_id, sizeof(machine->cpu_id), "0x00000000%02x0f%03x0", family, model);
    else if (machine->family == FAMILY_POWER)
        snprintf(machine->cpu_id, sizeof(machine->cpu_id), "0x%04x%04x", model, stepping);
    else
        snprintf(machine->cpu_id, sizeof(machine->cpu_id), "%s-%u-%X-%X", cpu->vendor, family,
                 model, stepping);
}

static void identify(struct machine *machine, const char *cpuinfo)
{
    const char *field = cpuinfo_field(cpuinfo, "vendor_id");
    AUTO_FREE char *vendor = xstrndup(field, MIN(strcspn(field, "\n"), 16));
    const char *pvr = strstr(cpuinfo_field(cpuinfo, "revision"), "(pvr ");
    bool arm = *cpuinfo_field(cpuinfo, "CPU implementer");
    struct model cpu = {vendor, cpuinfo_number(cpuinfo, "cpu family"),
                        cpuinfo_number(cpuinfo, "model"), cpuinfo_number(cpuinfo, "stepping")};
    if (pvr) {
        char *rest;
        cpu = (struct model){POWER_VENDOR, 0, (int)strtol(pvr + strlen("(pvr "), &rest, 16)};
        cpu.stepping = (int)strtol(rest, NULL, 16);
    } else if (arm) {
        cpu = (struct model){ARM_VENDOR, cpuinfo_number(cpuinfo, "CPU implementer"),
                             cpuinfo_number(cpuinfo, "CPU part")};
    }
    for (size_t i = 0; i < ARRAY_LEN(models) && !*machine->pmu; i++) {
        const struct model *first = &models[i].first;
        if (streq(cpu.vendor, first->vendor) && cpu.family == first->family &&
            cpu.model >= first->model && cpu.model <= MAX(first->model, models[i].last_model) &&
            cpu.stepping >= first->stepping)
            snprintf(machine->pmu, sizeof(machine->pmu), "%s", models[i].pmu);
    }
    if (cpu.family || pvr || arm)
        set_model(machine, &cpu);
    if (!machine->family && *cpuinfo)
        machine->family = FAMILY_OTHER;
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
    char cpuinfo[2048];
    file_read(proc_fd, cpuinfo, sizeof(cpuinfo), "cpuinfo");
    identify(machine, cpuinfo);

    machine->max_hz = 1e3 * file_number(sys_fd, "devices/system/cpu/cpu%d/cpufreq/cpuinfo_max_freq",
                                        cpuinfo_number(cpuinfo, "processor"));
    const char *clock = machine->family == FAMILY_POWER ? "clock" : "cpu MHz";
    double mhz = strtod(cpuinfo_field(cpuinfo, clock), NULL);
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
    machine->family = family_of(NULL, pmu);
    for (size_t i = 0; i < ARRAY_LEN(models) && !*machine->cpu_id; i++)
        if (name_equal(pmu, models[i].pmu))
            set_model(machine, &models[i].first);
}

void machine_release(struct machine *machine)
{
    listing_release(&machine->pmus);
    texts_release(&machine->cores);
}
