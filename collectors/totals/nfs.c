/* Bytes that the node's NFS client has read from its servers and written to them. */
#include "collectors/file.h"
#include "collectors/totals/device_totals.h"
#include "lib/util/alloc.h"
#include "lib/util/json.h"

static const char *const totals[] = {"nfs_read_bytes", "nfs_write_bytes", NULL};

/* From lines of mountinfo, "ID PARENT DEVICE ROOT FOLDER ... - TYPE ...", makes an object with each
 * NFS mount's device by its folder. Spaces in names are escaped. */
static json_t *find_devices(char *text)
{
    enum { DEVICE = 2, FOLDER = 4, WORDS };
    json_t *devices = json_object();
    for (char *line; (line = strsep(&text, "\n"));) {
        if (!strstr(line, " - nfs ") && !strstr(line, " - nfs4 "))
            continue;
        char *words[WORDS];
        for (int i = 0; i < WORDS; i++)
            words[i] = strsep(&line, " ");
        if (words[FOLDER])
            json_object_set_new_nocheck(devices, words[FOLDER], json_string_nocheck(words[DEVICE]));
    }
    return devices;
}

/* The fifth and sixth figures of the line are the bytes that went to and from the server. */
static int parse_bytes(const char *section, uint64_t values[2])
{
    enum { SERVER_READ = 4, SERVER_WRITTEN };
    const char *at = strstr(section, "\n\tbytes:\t");
    if (!at)
        return -ENODATA;
    at = strchr(at, ':') + 1;
    for (int i = 0; i <= SERVER_WRITTEN; i++) {
        char *end;
        uint64_t value = strtoull(at, &end, 10);
        if (end == at)
            return -ENODATA;
        if (i >= SERVER_READ)
            values[i - SERVER_READ] = value;
        at = end;
    }
    return 0;
}

/* Mounts of one file system of a server, such as automounted homes, all show the same counters, and
 * only their device says so. The folders' names are left out of the status, as they name users. */
static void find_mounts(struct device_scan *scan, int sysfs)
{
    AUTO_BUF struct buf mounts = {0}, stats = {0};
    if (faccessat(sysfs, "module/nfs", F_OK, 0) < 0 ||
        device_totals_load(scan, STATS_MOUNTINFO, "", &mounts) < 0 || !mounts.length)
        return;
    AUTO_JSON json_t *devices = find_devices(mounts.data), *seen = json_object();
    int result = json_object_size(devices) ? device_totals_load(scan, STATS_MOUNTS, "", &stats) : 0;
    if (result < 0)
        device_totals_put(scan, "", "NFS mounts", NULL, result);
    for (char *section = stats.data, *next; result >= 0 && section; section = next) {
        next = strstr(section, "\ndevice ");
        if (next)
            *next++ = '\0';
        char *folder = strstr(section, " mounted on ");
        if (!folder || !strstr(folder, " statvers="))
            continue;
        folder += strlen(" mounted on ");
        AUTO_FREE char *name = xstrndup(folder, strcspn(folder, " "));
        const char *device = json_get_text(devices, name);
        if (!device || json_object_get(seen, device))
            continue;
        json_object_set_new_nocheck(seen, device, json_true());
        uint64_t values[2];
        AUTO_FREE char *shown = xasprintf("device %s", device);
        device_totals_put(scan, device, shown, values, parse_bytes(section, values));
    }
}

static void open_nfs(struct source *source)
{
    static const struct device_kind mounts = {find_mounts, .scale = 1,
                                              .none = "there is no NFS mount"};
    device_totals_open(source, &mounts);
}

const struct source_driver nfs_source = DEVICE_TOTALS_DRIVER("nfs", open_nfs, totals);
