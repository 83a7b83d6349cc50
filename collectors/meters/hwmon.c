/* The whole node's power from hwmon: the ACPI power meter, or a sensor labelled as the system's. */
#include <limits.h>
#include <strings.h>

#include "collectors/file.h"
#include "collectors/meters/meter.h"
#include "lib/util/text.h"

#define DEVICES "class/hwmon"
#define CHANNEL_LIMIT 16

/* Later ones are the more telling. */
enum reach { REACH_UNKNOWN, REACH_NODE, REACH_PART, REACH_MODULE };

/* Most sensors measure a part (a GPU, a rail), and adding them up would count some twice. */
static enum reach reach_of(const struct host *host, const char *folder, int channel)
{
    char name[64], label[64];
    file_read(host->meter_fd, name, sizeof(name), "%s/name", folder);
    if (file_read(host->meter_fd, label, sizeof(label), "%s/power%d_label", folder, channel) < 0)
        file_read(host->meter_fd, label, sizeof(label), "%s/power%d_oem_info", folder, channel);
    /* NVIDIA Grace has several ACPI meters for each socket; its module's covers the others. */
    if (strstr(label, "Power Socket"))
        return text_after(label, "Module") ? REACH_MODULE : REACH_PART;
    if (streq(name, "power_meter") || streq(name, "acpi_power_meter"))
        return REACH_NODE;
    return !strcasecmp(label, "system") || !strcasecmp(label, "node") ||
                   !strcasecmp(label, "platform")
               ? REACH_NODE
               : REACH_UNKNOWN;
}

/* Returns what it added, or REACH_UNKNOWN. */
static enum reach open_channel(struct meters *meters, const char *device, int channel)
{
    /* The ACPI meter keeps its files, though not always its name, with the parent device. */
    static const char *const places[] = {"", "/device"}, *const kinds[] = {"input", "average"};
    char folder[NAME_MAX + 32], path[PATH_MAX];
    enum reach reach = REACH_UNKNOWN;
    for (size_t place = 0; place < ARRAY_LEN(places); place++) {
        snprintf(folder, sizeof(folder), DEVICES "/%s%s", device, places[place]);
        enum reach found = reach_of(meters->host, folder, channel);
        reach = MAX(reach, found);
        bool wanted = reach == REACH_NODE || reach == REACH_MODULE;
        for (size_t kind = 0; wanted && kind < ARRAY_LEN(kinds); kind++) {
            snprintf(path, sizeof(path), "%s/power%d_%s", folder, channel, kinds[kind]);
            int index = reach == REACH_NODE ? -1 : (int)meters->count;
            if (meters_add_file(meters, &hwmon_source, DOMAIN_NODE, index, path, 1e-6) == 0)
                return reach;
        }
    }
    return REACH_UNKNOWN;
}

static void open_hwmon(struct meters *meters, struct source_status *status)
{
    AUTO_LISTING struct listing devices = {0};
    file_list(meters->host->meter_fd, &devices, DEVICES);
    for (size_t i = 0; i < devices.count; i++)
        for (int channel = 1; channel <= CHANNEL_LIMIT; channel++)
            if (open_channel(meters, devices.names[i], channel) == REACH_NODE)
                return;
    source_off(status, "Where the firmware has a power meter: modprobe acpi_power_meter.",
               "no hwmon sensor measures the whole node");
}

const struct meter_source hwmon_source = {"hwmon", open_hwmon, meter_read_file, meter_close_file,
                                          .slow = true};
