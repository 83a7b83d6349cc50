/* Events of the PMUs that the kernel describes under /sys/bus/event_source. */
#include <ctype.h>
#include <linux/perf_event.h>

#include "collectors/events/native.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

/* The layout of x86 core events, for where sysfs does not describe the core PMU. */
static const char *const core_formats[][2] = {
    {"event", "config:0-7,32-35"},
    {"umask", "config:8-15,40-47"},
    {"edge", "config:18"},
    {"pc", "config:19"},
    {"any", "config:21"},
    {"inv", "config:23"},
    {"cmask", "config:24-31"},
    {"eq", "config:36"},
    {"offcore_rsp", "config1:0-63"},
    {"ldlat", "config1:0-15"},
    {"frontend", "config1:0-23"},
};

/* The starts of the names of PMUs that other machines have, and the module that some need. */
static const char *const known_pmus[][2] = {{"uncore_", "intel-uncore"},
                                            {"amd_iommu"},
                                            {"amd_", "amd-uncore"},
                                            {"arm_cmn", "arm-cmn"},
                                            {"cpu_"},
                                            {"msr"},
                                            {"power"},
                                            {"cstate_"},
                                            {"arm"},
                                            {"ibs_"},
                                            {"intel_"},
                                            {"hisi_"},
                                            {"nest_"},
                                            {"nvidia_"},
                                            {"hv_"},
                                            {"smmuv3"},
                                            {"ali_"}};

struct target {
    const struct machine *machine;
    const char *pmu; /* NULL for a core PMU that sysfs does not describe */
    bool core;
    struct event_code code;
    struct encoding *encoding;
    struct error *error;
};

/* Functions here give -ENODEV, with the reason, for what is real but absent. */

static int read_entry(const struct target *target, const char *folder, const char *name,
                      const char *suffix, char *text, size_t size)
{
    if (!target->pmu)
        return -ENOENT;
    return file_read(target->machine->sys_fd, text, size, PMU_FOLDER "/%s/%s/%s%s", target->pmu,
                     folder, name, suffix);
}

static const char *core_format(const struct machine *machine, const char *term)
{
    /* On Arm and POWER a code is one number. Of the latter, POWER10 has the widest. */
    if (machine->family == FAMILY_ARM || machine->family == FAMILY_POWER)
        return !streq(term, "event")           ? NULL
               : machine->family == FAMILY_ARM ? "config:0-15"
                                               : "config:0-59";
    for (size_t i = 0; i < ARRAY_LEN(core_formats); i++)
        if (streq(term, core_formats[i][0]))
            return core_formats[i][1];
    return NULL;
}

static uint64_t *config_word(struct event_code *code, const char *name, size_t length)
{
    uint64_t *words[] = {&code->config, &code->config1, &code->config2};
    static const char *const names[] = {"config", "config1", "config2"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (strlen(names[i]) == length && !strncmp(name, names[i], length))
            return words[i];
    return NULL;
}

/* Spreads `value` over the bits of a format such as "config:0-7,32-35". */
static int deposit(struct target *target, const char *term, const char *format, uint64_t value)
{
    size_t length = strcspn(format, ":");
    uint64_t *word = config_word(&target->code, format, length), rest = value;
    struct cpus bits;
    if (!word || !format[length] || cpus_parse(format + length + 1, &bits, NULL) < 0)
        return FAIL(target->error, ENODEV, "the format of %s, %s, is not supported", term, format);
    for (int bit = 0; bit < 64; bit++)
        if (cpus_has(&bits, bit)) {
            *word = (*word & ~(UINT64_C(1) << bit)) | (rest & 1) << bit;
            rest >>= 1;
        }
    if (rest)
        return FAIL(target->error, EINVAL, "%#llx is too large for %s (%s)",
                    (unsigned long long)value, term, format);
    return 0;
}

static int unknown_term(const struct target *target, const char *term, bool has_value)
{
    struct nearest nearest = {term};
    AUTO_LISTING struct listing names = {0};
    if (target->pmu)
        file_list(target->machine->sys_fd, &names, PMU_FOLDER "/%s/%s", target->pmu,
                  has_value ? "format" : "events");
    for (size_t i = 0; i < names.count; i++)
        if (!strchr(names.names[i], '.'))
            nearest_offer(&nearest, names.names[i]);
    for (size_t i = 0; target->core && has_value && i < ARRAY_LEN(core_formats); i++)
        nearest_offer(&nearest, core_formats[i][0]);
    error_format(target->error, "the PMU %s has no %s \"%s\"", target->pmu ? target->pmu : "cpu",
                 has_value ? "field" : "event", term);
    /* Which events a PMU lists depends on the CPU, so only a near miss is taken for a mistake. */
    bool misspelt = has_value || (nearest.count && nearest.best[0].distance <= 2);
    if (!misspelt || (target->core && core_format(target->machine, term)))
        return -ENODEV;
    nearest_suggest(&nearest, target->error);
    return -EINVAL;
}

static int apply_terms(struct target *target, const char *terms, bool may_name_event);

static int apply_event(struct target *target, const char *name, const char *terms)
{
    char text[64];
    double scale;
    if (read_entry(target, "events", name, ".scale", text, sizeof(text)) > 0 &&
        text_to_double(text, &scale))
        target->encoding->scale = scale;
    if (read_entry(target, "events", name, ".unit", text, sizeof(text)) > 0) {
        free(target->encoding->description);
        target->encoding->description = xasprintf("In %s", text);
    }
    return apply_terms(target, terms, false);
}

static int apply_term(struct target *target, char *term, bool may_name_event)
{
    char *digits = term, text[256];
    term = text_trim(strsep(&digits, "="));
    if (!*term || streq(term, "name") || streq(term, "period"))
        return 0;
    uint64_t value = 1;
    if (digits) {
        char *end;
        digits = text_trim(digits);
        errno = 0;
        value = strtoull(digits, &end, name_after(digits, "0x") ? 16 : 10);
        if (errno || *end || !isdigit((unsigned char)*digits))
            return FAIL(target->error, EINVAL, "%s needs a number such as 0x2e, not \"%s\"", term,
                        digits);
    }
    uint64_t *word = config_word(&target->code, term, strlen(term));
    if (word) {
        *word |= value;
        return 0;
    }
    if (read_entry(target, "format", term, "", text, sizeof(text)) > 0)
        return deposit(target, term, text, value);
    if (!target->pmu && core_format(target->machine, term))
        return deposit(target, term, core_format(target->machine, term), value);
    if (!digits && may_name_event && read_entry(target, "events", term, "", text, sizeof(text)) > 0)
        return apply_event(target, term, text);
    return unknown_term(target, term, digits != NULL);
}

static int apply_terms(struct target *target, const char *terms, bool may_name_event)
{
    AUTO_FREE char *copy = xstrdup(terms);
    int result = 0;
    for (char *rest = copy, *term; result == 0 && (term = strsep(&rest, ","));)
        result = apply_term(target, term, may_name_event);
    return result;
}

static bool is_core(const struct machine *machine, const char *pmu)
{
    for (size_t i = 0; i < machine->cores.count; i++)
        if (streq(machine->cores.items[i], pmu))
            return true;
    return false;
}

static int add_code(const struct machine *machine, const char *pmu, const char *terms,
                    struct encoding *encoding, struct error *error)
{
    struct target target = {machine, pmu, !pmu || is_core(machine, pmu), {0}, encoding, error};
    double type = pmu ? file_number(machine->sys_fd, PMU_FOLDER "/%s/type", pmu) : PERF_TYPE_RAW;
    if (!(type >= 0 && type <= UINT32_MAX))
        return FAIL(error, ENODEV, "the type of the PMU %s cannot be read", pmu);
    target.code.type = (uint32_t)type;
    struct native_event *event = &encoding->event;
    AUTO_FREE struct cpus *cpus = NULL;
    if (!target.core || machine->cores.count > 1)
        cpus = machine_pmu_cpus(machine, pmu, target.core ? "cpus" : "cpumask");
    event->kind = target.core ? NATIVE_HARDWARE : cpus ? NATIVE_UNCORE : NATIVE_SOFTWARE;
    int result = apply_terms(&target, terms, true);
    if (result < 0)
        return result;
    target.code.cpus = TAKE(cpus);
    *APPEND(event->codes, event->n_codes) = target.code;
    return 0;
}

/* As in perf, uncore_imc and imc both stand for uncore_imc_0, uncore_imc_1 and so on. */
static bool pmu_matches(const struct machine *machine, const char *pmu, const char *wanted)
{
    if (streq(wanted, "cpu"))
        return is_core(machine, pmu);
    const char *rest = text_after(pmu, wanted), *bare = text_after(pmu, "uncore_");
    if (!rest && bare)
        rest = text_after(bare, wanted);
    return rest && (!*rest || (*rest == '_' && !rest[1 + strspn(rest + 1, "0123456789")]));
}

static int unknown_pmu(const struct machine *machine, const char *wanted, struct encoding *encoding,
                       struct error *error)
{
    if (!streq(wanted, "msr"))
        encoding->event.kind = text_after(wanted, "cpu_") ? NATIVE_HARDWARE : NATIVE_UNCORE;
    error_format(error, "this machine has no PMU \"%s\"", wanted);
    for (size_t i = 0; i < ARRAY_LEN(known_pmus); i++) {
        if (!text_after(wanted, known_pmus[i][0]))
            continue;
        if (!machine_is_here(machine))
            error_format(error, "its code is read from the PMU \"%s\" of such a machine", wanted);
        else if (known_pmus[i][1])
            error_format(error, "%s, which the kernel's module %s offers on bare metal",
                         error->text, known_pmus[i][1]);
        return -ENODEV;
    }
    struct nearest nearest = {wanted};
    nearest_offer(&nearest, "cpu");
    for (size_t i = 0; i < machine->pmus.count; i++)
        nearest_offer(&nearest, machine->pmus.names[i]);
    nearest_suggest(&nearest, error);
    return -EINVAL;
}

static int add_codes(const struct machine *machine, const char *wanted, const char *terms,
                     struct encoding *encoding, struct error *error)
{
    bool core = streq(wanted, "cpu") || (!machine_is_here(machine) && text_after(wanted, "cpu_"));
    if (core && encode_generic(machine, terms, encoding) == 0)
        return 0;
    encoding->event.kind = core ? NATIVE_HARDWARE : NATIVE_SOFTWARE;
    if (core && !machine->cores.count)
        return add_code(machine, NULL, terms, encoding, error);
    for (size_t i = 0; i < machine->pmus.count; i++) {
        const char *pmu = machine->pmus.names[i];
        int result =
            pmu_matches(machine, pmu, wanted) ? add_code(machine, pmu, terms, encoding, error) : 0;
        if (result < 0)
            return result;
    }
    return encoding->event.n_codes ? 0 : unknown_pmu(machine, wanted, encoding, error);
}

int encode_sysfs(const struct machine *machine, const char *name, struct encoding *encoding,
                 struct error *error)
{
    if (!strchr(name, '/'))
        return -ENOENT;
    AUTO_FREE char *copy = xstrdup(name);
    char *modifiers = copy;
    const char *pmu = strsep(&modifiers, "/"), *terms = strsep(&modifiers, "/");
    if (!modifiers || !*pmu || !terms[strspn(terms, ", ")])
        return FAIL(error, EINVAL, "%s is not of the form pmu/event/ or pmu/field=value/", name);
    struct error cause;
    encoding->scale = 1;
    int result = add_codes(machine, pmu, terms, encoding, &cause);
    if (result == -ENODEV)
        encoding_absent(encoding, "%s", cause.text);
    else if (result < 0)
        return FAIL(error, EINVAL, "%s: %s", name, cause.text);
    modifiers += *modifiers == ':';
    if (*modifiers && !encoding_modify(encoding, modifiers))
        return FAIL(error, EINVAL, "%s: only u, k and h may follow the last /", name);
    return 0;
}

void sysfs_list(const struct machine *machine, struct texts *names)
{
    for (size_t i = 0; i < machine->pmus.count; i++) {
        const char *pmu = machine->pmus.names[i];
        AUTO_LISTING struct listing events = {0};
        file_list(machine->sys_fd, &events, PMU_FOLDER "/%s/events", pmu);
        for (size_t k = 0; k < events.count; k++)
            if (!strchr(events.names[k], '.'))
                *APPEND(names->items, names->count) = xasprintf("%s/%s/", pmu, events.names[k]);
    }
}
