#include "cli/model/quantity.h"

#include <regex.h>

#include "lib/model/model.h"

#define ENDS_WITH(unit) "(^|[^a-z])(" unit ")[])]?$"
#define MICRO "(u|\u00b5|\u03bc|micro)"
#define SECONDS "(s|secs?|seconds?)"
#define WATTS "(w|watts?)"
#define JOULES "(j|joules?)"

static const char *const words[] = {[KIND_POWER] = "power|watt",
                                    [KIND_ENERGY] = "energy|joule",
                                    [KIND_RUNTIME] = "time|duration|elapsed|seconds"};

static const struct unit {
    const char *pattern;
    int kind;
    double size;
} units[] = {
    {ENDS_WITH(MICRO WATTS), KIND_POWER, 1e-6},
    {ENDS_WITH("(m|milli)" WATTS), KIND_POWER, 1e-3},
    {ENDS_WITH("(k|kilo)" WATTS), KIND_POWER, 1e3},
    {ENDS_WITH(WATTS), KIND_POWER, 1},
    {ENDS_WITH(MICRO JOULES), KIND_ENERGY, 1e-6},
    {ENDS_WITH("(m|milli)" JOULES), KIND_ENERGY, 1e-3},
    {ENDS_WITH("(k|kilo)" JOULES), KIND_ENERGY, 1e3},
    {ENDS_WITH(JOULES), KIND_ENERGY, 1},
    {ENDS_WITH("wh"), KIND_ENERGY, 3600},
    {ENDS_WITH("kwh"), KIND_ENERGY, 3.6e6},
    {ENDS_WITH("(n|nano)" SECONDS), KIND_RUNTIME, 1e-9},
    {ENDS_WITH(MICRO SECONDS), KIND_RUNTIME, 1e-6},
    {ENDS_WITH("(m|milli)" SECONDS), KIND_RUNTIME, 1e-3},
    {ENDS_WITH(SECONDS), KIND_RUNTIME, 1},
    /* "min" means minutes only alone or as a unit: in time_min it is more often a minimum. */
    {"(^|[[(/])min[])]?$|" ENDS_WITH("minutes"), KIND_RUNTIME, 60},
    {ENDS_WITH("h|hours"), KIND_RUNTIME, 3600},
};

static bool matches(const char *name, const char *pattern)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
        abort();
    bool found = regexec(&compiled, name, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

static const struct unit *find_unit(const char *text, int kind)
{
    for (size_t i = 0; i < ARRAY_LEN(units); i++)
        if (units[i].kind == kind && matches(text, units[i].pattern))
            return &units[i];
    return NULL;
}

int quantity_kind(const char *name)
{
    static const int kinds[] = {KIND_POWER, KIND_ENERGY, KIND_RUNTIME};
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (matches(name, words[kinds[i]]) || find_unit(name, kinds[i]))
            return kinds[i];
    return KIND_OTHER;
}

double quantity_unit(const char *text, int kind)
{
    const struct unit *unit = find_unit(text, kind);
    return unit ? unit->size : 1;
}
