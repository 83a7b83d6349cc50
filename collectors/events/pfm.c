#include "collectors/events/pfm.h"

#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>

#include "lib/util/alloc.h"

/* clang-format off */
#define FUNCTIONS(each) \
    each(initialize) each(terminate) each(strerror) each(get_pmu_info) each(get_event_next) \
    each(get_event_info) each(get_event_attr_info) each(get_os_event_encoding)
/* clang-format on */

/* Past the header's PFM_PMU_MAX, since the library may be newer than the header. */
#define PMU_ID_LIMIT 2048

struct known_event {
    const char *name, *pmu;
    int index;
};

struct pfm {
    const struct machine *machine;
    void *library; /* NULL if it is not usable */
    pfm_pmu_info_t core;
    struct known_event *known; /* those of every PMU, listed on first need: that takes 10 ms */
    size_t n_known;
#define DECLARE(name) __typeof__(pfm_##name) *name;
    FUNCTIONS(DECLARE)
};

static bool pmu_info(const struct pfm *pfm, int id, pfm_pmu_info_t *info)
{
    *info = (pfm_pmu_info_t){.size = sizeof(*info)};
    return pfm->library && pfm->get_pmu_info((pfm_pmu_t)id, info) == PFM_SUCCESS;
}

static bool event_info(const struct pfm *pfm, int index, pfm_event_info_t *info)
{
    *info = (pfm_event_info_t){.size = sizeof(*info)};
    return index >= 0 && pfm->get_event_info(index, PFM_OS_NONE, info) == PFM_SUCCESS;
}

struct pfm *pfm_open(const struct machine *machine)
{
    struct pfm *pfm = xcalloc(1, sizeof(*pfm));
    pfm->machine = machine;
    if (!machine->live) {
        setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
        /* With a forced PMU, the library does not load the tables of all the others. */
        unsetenv("LIBPFM_FORCE_PMU");
    }
    void *library = dlopen("libpfm.so.4", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return pfm;
    bool whole = true;
#define LOAD(name) whole &= (*(void **)&pfm->name = dlsym(library, "pfm_" #name)) != NULL;
    FUNCTIONS(LOAD)
    if (!whole || pfm->initialize() != PFM_SUCCESS) {
        dlclose(library);
        return pfm;
    }
    pfm->library = library;
    /* The "default" PMU is Intel's architectural one, which serves only where no model does. */
    for (int id = 0; id < PMU_ID_LIMIT && (!pfm->core.name || pfm->core.is_dfl); id++) {
        pfm_pmu_info_t info;
        if (pmu_info(pfm, id, &info) &&
            (machine->live ? info.is_present && info.type == PFM_PMU_TYPE_CORE
                           : name_equal(info.name, machine->pmu)))
            pfm->core = info;
    }
    return pfm;
}

void pfm_close(struct pfm *pfm)
{
    if (!pfm)
        return;
    if (pfm->library) {
        pfm->terminate();
        dlclose(pfm->library);
    }
    free(pfm->known);
    free(pfm);
}

const char *pfm_core(const struct pfm *pfm)
{
    return pfm->core.name;
}

static void add_code(const struct pfm *pfm, const struct perf_event_attr *attr, int index,
                     struct encoding *encoding)
{
    struct native_event *event = &encoding->event;
    struct event_code *code = APPEND(event->codes, event->n_codes);
    *code = (struct event_code){attr->type,
                                attr->config,
                                attr->config1,
                                attr->config2,
                                attr->exclude_user,
                                attr->exclude_kernel,
                                .exclude_hv = attr->exclude_user || attr->exclude_kernel};
    bool software = attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT;
    event->kind = software ? NATIVE_SOFTWARE : NATIVE_HARDWARE;
    encoding->scale = 1;

    pfm_event_info_t info;
    pfm_pmu_info_t pmu;
    if (!event_info(pfm, index, &info) || !pmu_info(pfm, info.pmu, &pmu))
        return;
    encoding->description = xstrdup(info.desc);
    if (pmu.type != PFM_PMU_TYPE_UNCORE)
        return;
    event->kind = NATIVE_UNCORE;
    const struct machine *machine = pfm->machine;
    for (size_t i = 0; i < machine->pmus.count && !code->cpus; i++)
        if (file_number(machine->sys_fd, PMU_FOLDER "/%s/type", machine->pmus.names[i]) ==
            code->type)
            code->cpus = machine_pmu_cpus(machine, machine->pmus.names[i], "cpumask");
    if (!code->cpus && machine_is_here(machine))
        encoding_absent(encoding, "the kernel does not offer the PMU %s", pmu.name);
}

int encode_pfm(const struct pfm *pfm, const char *name, struct encoding *encoding,
               struct error *error)
{
    /* The library would read only as far as a comma. */
    if (!pfm->library || strchr(name, ','))
        return -ENOENT;
    /* The library would look an unqualified name up in the PMUs of the CPU that we run on. */
    bool qualify = !pfm->machine->live && !strstr(name, "::");
    if (qualify && !pfm->core.name)
        return -ENOENT;
    AUTO_FREE char *full = qualify ? xasprintf("%s::%s", pfm->core.name, name) : xstrdup(name);
    struct perf_event_attr attr = {0};
    pfm_perf_encode_arg_t arg = {.attr = &attr, .size = sizeof(arg)};
    int result =
        pfm->get_os_event_encoding(full, PFM_PLM0 | PFM_PLM3 | PFM_PLMH, PFM_OS_PERF_EVENT, &arg);
    if (result == PFM_ERR_NOTFOUND || result == PFM_ERR_ATTR)
        return -ENOENT;
    if (result != PFM_SUCCESS)
        return FAIL(error, EINVAL, "%s: %s", name, pfm->strerror(result));
    add_code(pfm, &attr, arg.idx, encoding);
    return 0;
}

static const char *umask_name(const struct pfm *pfm, const pfm_event_info_t *event, int index)
{
    pfm_event_attr_info_t info = {.size = sizeof(info)};
    bool found = pfm->get_event_attr_info(event->idx, index, PFM_OS_NONE, &info) == PFM_SUCCESS;
    return found && info.type == PFM_ATTR_UMASK ? info.name : NULL;
}

/* Whether each part of ":A:B:c=1" is a unit mask of the event or looks like a modifier. */
static bool has_umasks(const struct pfm *pfm, const pfm_event_info_t *event, const char *parts)
{
    AUTO_FREE char *copy = xstrdup(parts);
    for (char *rest = copy, *part; (part = strsep(&rest, ":."));) {
        bool found = strlen(part) < 2 || strchr(part, '=');
        for (int i = 0; i < event->nattrs && !found; i++) {
            const char *umask = umask_name(pfm, event, i);
            found = umask && name_equal(umask, part);
        }
        if (!found)
            return false;
    }
    return true;
}

static void list_known(struct pfm *pfm)
{
    for (int id = 0; id < PMU_ID_LIMIT; id++) {
        pfm_pmu_info_t pmu;
        if (!pmu_info(pfm, id, &pmu) || pmu.type == PFM_PMU_TYPE_OS_GENERIC)
            continue;
        pfm_event_info_t event;
        for (int i = pmu.first_event; event_info(pfm, i, &event); i = pfm->get_event_next(i))
            *APPEND(pfm->known, pfm->n_known) = (struct known_event){event.name, pmu.name, i};
    }
}

const char *pfm_find_elsewhere(struct pfm *pfm, const char *name)
{
    if (!pfm->known)
        list_known(pfm);
    const char *separator = strstr(name, "::");
    for (size_t i = 0; i < pfm->n_known; i++) {
        const struct known_event *known = &pfm->known[i];
        const char *rest = name_after(separator ? separator + 2 : name, known->name);
        pfm_event_info_t event;
        if (rest && (!*rest || name_fold(*rest) == ':') &&
            (!separator || name_after(name, known->pmu) == separator) &&
            event_info(pfm, known->index, &event) && has_umasks(pfm, &event, rest))
            return known->pmu;
    }
    return NULL;
}

void pfm_list(const struct pfm *pfm, struct texts *names)
{
    pfm_event_info_t event;
    for (int i = pfm->core.first_event; pfm->core.name && event_info(pfm, i, &event);
         i = pfm->get_event_next(i)) {
        size_t before = names->count;
        for (int k = 0; k < event.nattrs; k++) {
            const char *umask = umask_name(pfm, &event, k);
            if (umask)
                *APPEND(names->items, names->count) = xasprintf("%s:%s", event.name, umask);
        }
        if (names->count == before)
            texts_add(names, event.name);
    }
}
