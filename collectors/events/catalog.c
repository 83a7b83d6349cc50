#include "collectors/events/catalog.h"

#include "collectors/events/definition_files.h"
#include "lib/events/builtin.h"
#include "lib/events/generic.h"
#include "lib/events/presets.h"
#include "lib/util/alloc.h"

struct pfm *catalog_pfm(struct catalog *catalog)
{
    if (!catalog->pfm)
        catalog->pfm = pfm_open(&catalog->machine);
    return catalog->pfm;
}

struct definitions *catalog_definitions(struct catalog *catalog)
{
    if (catalog->definitions.pmu)
        return &catalog->definitions;
    struct machine *machine = &catalog->machine;
    const char *core = pfm_core(catalog_pfm(catalog));
    if (!*machine->pmu && core)
        snprintf(machine->pmu, sizeof(machine->pmu), "%s", core);
    catalog->definitions.pmu = machine->pmu;
    /* PAPI's table is written in libpfm4's names, which mean nothing on a CPU that it mistakes. */
    sources_read_standard(&catalog->definitions,
                          !machine_is_here(machine) || (core && name_equal(core, machine->pmu)));
    return &catalog->definitions;
}

static int check_pmu(struct catalog *catalog, struct error *error)
{
    const struct definitions *definitions = catalog_definitions(catalog);
    if (definitions->has_pmu || pfm_core(catalog->pfm))
        return 0;
    struct nearest nearest = {catalog->machine.pmu};
    for (size_t i = 0; i < definitions->pmus.count; i++)
        nearest_offer(&nearest, definitions->pmus.items[i]);
    /* Vendor files and blocks for any CPU need no PMU that anything else knows. */
    if (definitions->count && definitions->items[definitions->count - 1].origin == ORIGIN_USER)
        return 0;
    error_format(error, "neither libpfm4 nor any table knows the PMU \"%s\"", nearest.wanted);
    nearest_suggest(&nearest, error);
    if (!nearest.count && error)
        error_format(error, "%s; names are like skx, spr, amd64_fam19h_zen3 and arm_v2",
                     error->text);
    return -EINVAL;
}

int catalog_open(const struct event_options *options, const char *pmu, struct catalog **catalog,
                 struct error *error)
{
    AUTO(catalog_free) struct catalog *opened = xcalloc(1, sizeof(*opened));
    opened->group_dir = options->group_dir;
    if (pmu)
        machine_name(&opened->machine, pmu);
    else
        machine_read(&opened->machine, options->sys_fd, options->proc_fd);
    int result = 0;
    if (options->definitions && *options->definitions)
        result = sources_read_list(catalog_definitions(opened), options->definitions,
                                   opened->machine.cpu_id, error);
    if (result == 0 && pmu)
        result = check_pmu(opened, error);
    if (result == 0)
        *catalog = TAKE(opened);
    return result;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    definitions_release(&catalog->definitions);
    pfm_close(catalog->pfm);
    texts_release(&catalog->given);
    machine_release(&catalog->machine);
    free(catalog);
}

void catalog_list_defined(struct catalog *catalog, struct texts *names)
{
    const struct definitions *definitions = catalog_definitions(catalog);
    const char *key;
    json_t *index;
    json_object_foreach (definitions->latest, key, index)
        texts_add(names, definitions->items[json_integer_value(index)].name);
}

void catalog_suggest(struct catalog *catalog, const char *name, struct error *error)
{
    AUTO_TEXTS struct texts names = {0};
    sources_list_groups(catalog->group_dir, &names);
    generic_list(&names);
    catalog_list_defined(catalog, &names);
    preset_list(&names);
    sysfs_list(&catalog->machine, &names);
    pfm_list(catalog_pfm(catalog), &names);
    struct nearest nearest = {name};
    for (size_t i = 0; i < names.count; i++)
        nearest_offer(&nearest, names.items[i]);
    for (const struct builtin_metric *metric = builtin_metrics; metric->name; metric++)
        nearest_offer(&nearest, metric->name);
    const char *key;
    json_t *other;
    if (!nearest.count)
        json_object_foreach (catalog->definitions.elsewhere, key, other)
            nearest_offer(&nearest, json_string_value(json_array_get(other, 0)));
    nearest_suggest(&nearest, error);
}
