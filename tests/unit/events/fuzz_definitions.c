/* PAPI files, vendor files, CPU maps and groups. */
#include "collectors/events/resolve.h"
#include "lib/events/group.h"
#include "lib/events/mapfile.h"
#include "tests/unit/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    struct catalog catalog = {.definitions = {"knl", ORIGIN_USER}};
    machine_name(&catalog.machine, "knl");
    static struct pfm *pfm;
    static struct machine machine;
    if (!pfm) {
        machine_name(&machine, "knl");
        pfm = pfm_open(&machine);
    }
    catalog.pfm = pfm;
    definitions_read_papi(&catalog.definitions, "a.csv", text, size, NULL);
    definitions_read_architecture(&catalog.definitions, "a.json", text, size, NULL);
    definitions_read_vendor(&catalog.definitions, "a.json", text, size, "cpu", NULL);
    if (catalog.definitions.count) {
        AUTO_RESOLVED struct resolved resolved = {0};
        const char *name = catalog.definitions.items[catalog.definitions.count - 1].name;
        if (resolve_quickly(&catalog, name, &resolved, NULL) == 0 &&
            (resolved.n_natives != resolved.formula.n_operands ||
             formula_check(&resolved.formula, NULL) < 0))
            abort();
    }
    definitions_release(&catalog.definitions);

    struct mapped_files mapped;
    mapfile_select("mapfile.csv", text, size, "GenuineIntel-6-55-4", &mapped, NULL);
    AUTO_GROUP struct event_group group = {0};
    event_group_parse("a.conf", text, size, &group, NULL);
    return 0;
}
