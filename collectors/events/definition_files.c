#include "collectors/events/definition_files.h"

#include <glob.h>
#include <libgen.h>
#include <sys/stat.h>

#include "lib/events/mapfile.h"
#include "lib/events/text_lines.h"
#include "lib/util/alloc.h"
#include "lib/util/embedded.h"
#include "lib/util/text.h"

#define MAPFILE "mapfile.csv"

extern const struct embedded builtin_event_tables[], builtin_groups[];

static bool has_suffix(const char *name, const char *suffix)
{
    size_t length = strlen(name), wanted = strlen(suffix);
    return length >= wanted && !strcasecmp(name + length - wanted, suffix);
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* In the kernel's tree, Arm's architectural events lie beside the map, which is at most two
 * folders above a CPU's file. NULL if there is no map. */
static char *find_map_folder(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    const char *folder = dirname(copy);
    static const char *const above[] = {"", "/..", "/../.."};
    for (size_t i = 0; i < ARRAY_LEN(above); i++) {
        AUTO_FREE char *map = xasprintf("%s%s/" MAPFILE, folder, above[i]);
        if (access(map, F_OK) == 0)
            return xasprintf("%s%s", folder, above[i]);
    }
    return NULL;
}

static int read_standard_events(struct definitions *definitions, const char *user,
                                struct error *error)
{
    AUTO_FREE char *folder = find_map_folder(user);
    AUTO_LISTING struct listing files = {0};
    if (folder)
        file_list(AT_FDCWD, &files, "%s", folder);
    int result = 0;
    for (size_t i = 0; result >= 0 && i < files.count; i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, files.names[i]);
        AUTO_BUF struct buf text = {0};
        if (has_suffix(path, ".json") &&
            (result = file_load(AT_FDCWD, path, DEFINITION_FILE_LIMIT, &text, error)) >= 0)
            result = definitions_read_architecture(definitions, path, buf_text(&text), text.length,
                                                   error);
    }
    return result;
}

static int read_file(struct definitions *definitions, const char *path, const char *core,
                     struct error *error)
{
    AUTO_BUF struct buf text = {0};
    int result = file_load(AT_FDCWD, path, DEFINITION_FILE_LIMIT, &text, error);
    if (result < 0)
        return result;
    const char *data = buf_text(&text);
    if (!definitions->standard && strstr(data, "\"ArchStdEvent\"") &&
        (result = read_standard_events(definitions, path, error)) < 0)
        return result;
    char first = data[strspn(data, " \t\r\n\xef\xbb\xbf")];
    if (first == '{' || first == '[' || has_suffix(path, ".json"))
        return definitions_read_vendor(definitions, path, data, text.length, core, error);
    return definitions_read_papi(definitions, path, data, text.length, error);
}

void sources_read_standard(struct definitions *definitions, bool with_papi)
{
    definitions->origin = ORIGIN_BUILTIN;
    for (const struct embedded *table = builtin_event_tables; table->name; table++) {
        AUTO_FREE char *name = xasprintf("built-in %s", table->name);
        definitions_read_papi(definitions, name, table->data, table->size, NULL);
    }
    /* Debian keeps it in a folder named for the version. */
    glob_t found;
    if (!with_papi || glob("/usr/share/papi/{,*/}papi_events.csv", GLOB_BRACE, NULL, &found))
        return;
    definitions->origin = ORIGIN_SYSTEM;
    read_file(definitions, found.gl_pathv[found.gl_pathc - 1], "cpu", NULL);
    globfree(&found);
}

static int read_folder(struct definitions *definitions, const char *folder, const char *core,
                       struct error *error)
{
    AUTO_LISTING struct listing files = {0};
    int result = file_list(AT_FDCWD, &files, "%s", folder);
    if (result < 0)
        return FAIL(error, -result, "cannot read %s: %s", folder, strerror(-result));
    for (size_t i = 0; i < files.count; i++) {
        if (!has_suffix(files.names[i], ".json") && !has_suffix(files.names[i], ".csv"))
            continue;
        AUTO_FREE char *path = xasprintf("%s/%s", folder, files.names[i]);
        /* The kernel keeps files of metrics among those of events. */
        if ((result = read_file(definitions, path, core, error)) < 0 && result != -ENODATA)
            return result;
    }
    return 0;
}

/* Where the map says, or else right beside the map; NULL if it was not downloaded. */
static char *find_mapped(const char *folder, const char *mapped)
{
    const char *slash = strrchr(mapped, '/');
    const char *places[] = {mapped + (*mapped == '/'), slash ? slash + 1 : mapped};
    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, places[i]);
        if (access(path, F_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}

static int read_map(struct definitions *definitions, const char *map, const char *cpu_id,
                    struct error *error)
{
    AUTO_BUF struct buf text = {0};
    struct mapped_files mapped;
    int result = file_load(AT_FDCWD, map, DEFINITION_FILE_LIMIT, &text, error);
    if (result < 0 ||
        (result = mapfile_select(map, buf_text(&text), text.length, cpu_id, &mapped, error)) < 0)
        return result;
    AUTO_FREE char *copy = xstrdup(map);
    const char *folder = dirname(copy);
    bool found = false;
    for (size_t i = 0; i < mapped.count; i++) {
        AUTO_FREE char *path = find_mapped(folder, mapped.items[i].path);
        if (!path)
            continue;
        found = true;
        result = (is_folder(path) ? read_folder : read_file)(definitions, path,
                                                             mapped.items[i].core, error);
        if (result < 0)
            return result;
    }
    /* One configuration may serve nodes of several kinds, so this is no failure. */
    if (!found)
        *APPEND(definitions->problems.items, definitions->problems.count) =
            mapped.count
                ? xasprintf("%s: %s, this CPU's file, is not there", map, mapped.items[0].path)
                : xasprintf("%s has no row for the CPU %s", map,
                            *cpu_id ? cpu_id : definitions->pmu);
    return 0;
}

static int read_path(struct definitions *definitions, const char *path, const char *cpu_id,
                     struct error *error)
{
    if (has_suffix(path, MAPFILE))
        return read_map(definitions, path, cpu_id, error);
    if (!is_folder(path))
        return read_file(definitions, path, "cpu", error);
    AUTO_FREE char *map = xasprintf("%s/" MAPFILE, path);
    return access(map, F_OK) == 0 ? read_map(definitions, map, cpu_id, error)
                                  : read_folder(definitions, path, "cpu", error);
}

int sources_read_list(struct definitions *definitions, const char *list, const char *cpu_id,
                      struct error *error)
{
    definitions->origin = ORIGIN_USER;
    AUTO_FREE char *copy = xstrdup(list);
    int result = 0;
    for (char *rest = copy, *path; result == 0 && (path = strsep(&rest, ","));)
        if (*(path = text_trim(path)))
            result = read_path(definitions, path, cpu_id, error);
    return result;
}

static char *group_name(const char *file)
{
    return has_suffix(file, GROUP_SUFFIX) ? xstrndup(file, strlen(file) - strlen(GROUP_SUFFIX))
                                          : NULL;
}

static bool is_group_file(const char *file, const char *name)
{
    AUTO_FREE char *own = group_name(file);
    return own && name_equal(own, name);
}

static void add_group_name(struct texts *names, const char *file)
{
    for (size_t i = 0; i < names->count; i++)
        if (is_group_file(file, names->items[i]))
            return;
    if (has_suffix(file, GROUP_SUFFIX))
        *APPEND(names->items, names->count) = group_name(file);
}

void sources_list_groups(const char *folder, struct texts *names)
{
    for (const struct embedded *file = builtin_groups; file->name; file++)
        add_group_name(names, file->name);
    AUTO_LISTING struct listing files = {0};
    if (folder)
        file_list(AT_FDCWD, &files, "%s", folder);
    for (size_t i = 0; i < files.count; i++)
        add_group_name(names, files.names[i]);
}

int sources_read_group(const char *folder, const char *name, struct event_group *group,
                       struct error *error)
{
    AUTO_LISTING struct listing files = {0};
    int result = folder && *folder ? file_list(AT_FDCWD, &files, "%s", folder) : 0;
    if (result < 0 && result != -ENOENT)
        return FAIL(error, -result, "cannot read %s: %s", folder, strerror(-result));
    for (size_t i = 0; i < files.count; i++) {
        if (!is_group_file(files.names[i], name))
            continue;
        AUTO_FREE char *path = xasprintf("%s/%s", folder, files.names[i]);
        AUTO_BUF struct buf text = {0};
        if (file_load(AT_FDCWD, path, DEFINITION_FILE_LIMIT, &text, error) < 0)
            return -EIO;
        return event_group_parse(path, buf_text(&text), text.length, group, error);
    }
    for (const struct embedded *file = builtin_groups; file->name; file++)
        if (is_group_file(file->name, name))
            return event_group_parse(file->name, file->data, file->size, group, error);
    return -ENOENT;
}
