/* What the node's programs ask of its Lustre clients, whether or not the cache answers. */
#include "collectors/file.h"
#include "collectors/totals/device_totals.h"
#include "lib/util/alloc.h"

/* Anyone may list the mounts here, but their statistics are in debugfs, which takes privilege. */
#define MOUNTS "fs/lustre/llite"

enum { READ_BYTES, WRITE_BYTES, METADATA, TOTAL_COUNT };
static const char *const totals[] = {"lustre_read_bytes", "lustre_write_bytes",
                                     "lustre_metadata_operations", NULL};

static bool is_metadata(const char *name)
{
    static const char *const operations[] = {
        "open", "close",  "getattr", "setattr", "truncate", "readdir", "create", "mknod",
        "link", "unlink", "symlink", "mkdir",   "rmdir",    "rename",  "statfs",
    };
    for (size_t i = 0; i < ARRAY_LEN(operations); i++)
        if (streq(operations[i], name))
            return true;
    return false;
}

/* Lines are "NAME COUNT samples [UNIT] MIN MAX SUM ...", and one whose count is 0 is left out. */
static int parse_stats(char *text, uint64_t values[TOTAL_COUNT])
{
    enum { NAME, COUNT, SAMPLES, SUM = 6, WORDS };
    if (!strstr(text, "snapshot_time"))
        return -ENODATA;
    for (char *line; (line = strsep(&text, "\n"));) {
        char *words[WORDS] = {0}, *rest = NULL;
        for (int i = 0; i < WORDS && (words[i] = strtok_r(i ? NULL : line, " ", &rest)); i++)
            continue;
        if (!streq(words[SAMPLES], "samples"))
            continue;
        bool reads = streq(words[NAME], "read_bytes");
        if (is_metadata(words[NAME]))
            values[METADATA] += strtoull(words[COUNT], NULL, 10);
        if (!reads && !streq(words[NAME], "write_bytes"))
            continue;
        if (!words[SUM])
            return -ENODATA;
        values[reads ? READ_BYTES : WRITE_BYTES] = strtoull(words[SUM], NULL, 10);
    }
    return 0;
}

static void find_mounts(struct device_scan *scan, int sysfs)
{
    AUTO_LISTING struct listing mounts = {0};
    file_list(sysfs, &mounts, MOUNTS);
    for (size_t i = 0; i < mounts.count; i++) {
        const char *name = mounts.names[i];
        uint64_t values[TOTAL_COUNT] = {0};
        AUTO_BUF struct buf text = {0};
        int result = device_totals_load(scan, STATS_LUSTRE, name, &text);
        if (result >= 0)
            result = text.length ? parse_stats(text.data, values) : -ENODATA;
        /* The name ends in a kernel address, which the status must not show. */
        AUTO_FREE char *shown = xstrdup(name);
        char *dash = strrchr(shown, '-');
        *(dash ? dash : shown + strlen(shown)) = '\0';
        device_totals_put(scan, name, shown, values, result);
    }
}

static void open_lustre(struct source *source)
{
    static const struct device_kind mounts = {
        find_mounts, .scale = 1, .none = "there is no Lustre mount in " MOUNTS " under sysfs"};
    device_totals_open(source, &mounts);
}

const struct source_driver lustre_source = DEVICE_TOTALS_DRIVER("lustre", open_lustre, totals);
