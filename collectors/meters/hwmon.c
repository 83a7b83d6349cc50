/* The whole node's power from hwmon: the ACPI power meter, or a sensor labelled as the system's. */
#include <limits.h>
#include <strings.h>

#include "collectors/file.h"
#include "collectors/meters/meter.h"
#include "lib/util/alloc.h"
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
static enum reach open_channel(struct source *source, const char *device, int channel)
{
    /* The ACPI meter keeps its files, though not always its name, with the parent device. */
    static const char *const places[] = {"", "/device"}, *const kinds[] = {"input", "average"};
    char folder[NAME_MAX + 32], path[PATH_MAX];
    enum reach reach = REACH_UNKNOWN;
    for (size_t place = 0; place < ARRAY_LEN(places); place++) {
        snprintf(folder, sizeof(folder), DEVICES "/%s%s", device, places[place]);
        enum reach found = reach_of(source->setup->host, folder, channel);
        reach = MAX(reach, found);
        bool wanted = reach == REACH_NODE || reach == REACH_MODULE;
        for (size_t kind = 0; wanted && kind < ARRAY_LEN(kinds); kind++) {
            snprintf(path, sizeof(path), "%s/power%d_%s", folder, channel, kinds[kind]);
            int index = reach == REACH_NODE ? -1 : (int)source->n_columns;
            if (meters_add_file(source, DOMAIN_NODE, index, path, 1e-6) == 0)
                return reach;
        }
    }
    return REACH_UNKNOWN;
}

static void find_meters(struct source *source)
{
    AUTO_LISTING struct listing devices = {0};
    file_list(source->setup->host->meter_fd, &devices, DEVICES);
    for (size_t i = 0; i < devices.count; i++)
        for (int channel = 1; channel <= CHANNEL_LIMIT; channel++)
            if (open_channel(source, devices.names[i], channel) == REACH_NODE)
                return;
    source_off(&source->status, "Where the firmware has a power meter: modprobe acpi_power_meter.",
               "no hwmon sensor measures the whole node");
}

/* The last read, until it is published. */
struct power_readings {
    int64_t read_ns;
    double watts[]; /* one for each of the source's meters */
};

static void read_hwmon(struct source *source, int64_t now_ns)
{
    struct power_readings *readings = source->state;
    double *watts = readings->watts;
    uint64_t microwatts;
    readings->read_ns = now_ns;
    METERS_FOREACH (meter, source->outputs->meters)
        if (meter->source == source)
            *watts++ = meter_read(meter, &microwatts) < 0 ? NAN : (double)microwatts / 1e6;
}

static void publish_hwmon(struct source *source)
{
    const struct power_readings *readings = source->state;
    const double *watts = readings->watts;
    source->present = source->n_columns > 0;
    METERS_FOREACH (meter, source->outputs->meters) {
        if (meter->source != source)
            continue;
        if (!isnan(*watts)) {
            meter->power_w = *watts;
            meter->power_ns = readings->read_ns;
        }
        meter_reopen(meter, isnan(*watts++));
    }
}

static void open_hwmon(struct source *source)
{
    struct host *host = source->setup->host;
    find_meters(source);
    source->state = xcalloc(1, sizeof(struct power_readings) + source->n_columns * sizeof(double));
    /* The first interval needs a power too. */
    read_hwmon(source, host->monotonic_ns(host));
    publish_hwmon(source);
}

static void close_hwmon(struct source *source)
{
    meters_close(source);
    free(source->state);
}

const struct source_driver hwmon_source = {
    "hwmon",
    open_hwmon,
    read_hwmon,
    close_hwmon,
    PACE_SECOND,
    publish_hwmon,
    .report = meters_report,
};
