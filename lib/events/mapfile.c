#include "lib/events/mapfile.h"

#include <ctype.h>
#include <regex.h>

#include "lib/events/names.h"
#include "lib/events/text_lines.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define PATTERN_LIMIT 200
#define ROW_LIMIT 10000
#define MIDR_VARIANT_AND_REVISION UINT64_C(0xf0000f)

enum { PATTERN, VERSION, PATH, TYPE, LEAST_FIELDS };

/* POWER's ids, and its patterns, start in the same way, but have eight digits. */
static bool is_midr(const char *text)
{
    const char *digits = name_after(text, "0x");
    return digits && strspn(digits, "0123456789abcdefABCDEF") > 8;
}

/* Counted and stacked repeats and back references cost regcomp() time without bound. A count of one
 * digit after a bracket, as in [[:xdigit:]]{4}, does not. */
static bool is_cheap(const char *pattern)
{
    if (strlen(pattern) > PATTERN_LIMIT || strchr(pattern, '\\'))
        return false;
    for (const char *repeat = pattern; (repeat = strpbrk(repeat, "*+?{")); repeat++) {
        if (repeat == pattern || strchr("*+?}", repeat[-1]) ||
            (repeat[-1] == ')' && *repeat != '?'))
            return false;
        if (*repeat == '{' &&
            (repeat[-1] != ']' || !isdigit((unsigned char)repeat[1]) || repeat[2] != '}'))
            return false;
    }
    return true;
}

/* 1 if it matches the id with or without its stepping, 0 if not, -EINVAL if it is no pattern. */
static int pattern_matches(const char *pattern, const char *cpu_id)
{
    if (is_midr(pattern))
        return is_midr(cpu_id) && !((strtoull(pattern, NULL, 16) ^ strtoull(cpu_id, NULL, 16)) &
                                    ~MIDR_VARIANT_AND_REVISION);
    if (!is_cheap(pattern))
        return -EINVAL;
    AUTO_FREE char *whole = xasprintf("^(%s)$", pattern);
    regex_t compiled;
    if (regcomp(&compiled, whole, REG_EXTENDED | REG_ICASE | REG_NOSUB))
        return -EINVAL;
    const char *stepping = strrchr(cpu_id, '-');
    AUTO_FREE char *model = xstrndup(cpu_id, stepping ? stepping - cpu_id : 0);
    int found = !regexec(&compiled, cpu_id, 0, NULL, 0) || !regexec(&compiled, model, 0, NULL, 0);
    regfree(&compiled);
    return found;
}

/* NULL for a row of metrics, of offcore bits or the like. */
static const char *row_core(char **fields, int count)
{
    if (name_equal(fields[TYPE], "core") || name_equal(fields[TYPE], "uncore"))
        return "cpu";
    if (!name_equal(fields[TYPE], "hybridcore"))
        return NULL;
    const char *role = fields[count - 1];
    if (name_equal(role, "Core"))
        return "cpu_core";
    return name_equal(role, "Atom") ? "cpu_atom" : "cpu_lowpower";
}

int mapfile_select(const char *file, const char *data, size_t size, const char *cpu_id,
                   struct mapped_files *mapped, struct error *error)
{
    AUTO_LINES struct lines lines = {0};
    if (lines_open(&lines, file, data, size, error) < 0)
        return -EINVAL;
    mapped->count = 0;
    int rows = 0;
    for (char *line, *fields[FIELD_LIMIT]; (line = lines_next(&lines));) {
        int count = fields_split(line, fields);
        const char *core = count >= LEAST_FIELDS ? row_core(fields, count) : NULL;
        if (!core)
            continue;
        if (++rows > ROW_LIMIT)
            return FAIL(error, E2BIG, "%s has over %d rows", file, ROW_LIMIT);
        int found = pattern_matches(fields[PATTERN], cpu_id);
        if (found < 0)
            return FAIL(error, EINVAL, "%s:%d: \"%.80s\" is no usable pattern of CPU ids", file,
                        lines.number, fields[PATTERN]);
        if (!found)
            continue;
        if (mapped->count == MAPPED_LIMIT || strlen(fields[PATH]) >= sizeof(mapped->items->path))
            return FAIL(error, E2BIG, "%s:%d: too many files for one CPU, or too long a path", file,
                        lines.number);
        snprintf(mapped->items[mapped->count].path, sizeof(mapped->items->path), "%s",
                 fields[PATH]);
        mapped->items[mapped->count++].core = core;
        /* In the kernel's map a row is a whole folder, and later rows are wider fallbacks. */
        if (!strcasestr(fields[PATH], ".json"))
            break;
    }
    return rows ? 0 : FAIL(error, EINVAL, "%s has no row of the form CPU,VERSION,FILE,core", file);
}
