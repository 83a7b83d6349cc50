/* Power from hwmon: the ACPI power meter, a sensor labelled as the system's, and the sockets and
 * modules of NVIDIA Grace. */
#include <limits.h>
#include <strings.h>

#include "collectors/file.h"
#include "collectors/meters/meter_set.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define DEVICES "class/hwmon"
#define CHANNEL_LIMIT 16
#define SOCKET_LIMIT 64

/* A reading is up to a second old anyway, so an average over so short a time passes for now. */
#define PROMPT_AVERAGE_S 2.0
/* An admin may change that time, and asking for it calls the firmware. */
#define AVERAGE_GAP_NS (10 * NS_PER_S)

/* Most sensors measure a part (a GPU, a rail), and adding them up would count some twice. Grace has
 * an ACPI meter for each socket, with its memory, and for two rails inside that. On Grace Hopper
 * one more covers the module: the socket and its GPU. Later values are the more telling. */
enum reach { REACH_UNKNOWN, REACH_NODE, REACH_PART, REACH_SOCKET, REACH_MODULE };

struct sensor {
    enum reach reach;
    int socket;
    char path[NAME_MAX + 64];
};

struct sensors {
    struct sensor *all;
    size_t count;
};

static struct sensor identify(const struct host *host, const char *folder, int channel)
{
    char name[64], label[64];
    file_read(host->meter_fd, name, sizeof(name), "%s/name", folder);
    if (file_read(host->meter_fd, label, sizeof(label), "%s/power%d_label", folder, channel) < 0)
        file_read(host->meter_fd, label, sizeof(label), "%s/power%d_oem_info", folder, channel);
    const char *socket = strstr(label, "Power Socket");
    if (socket) {
        /* TH500 is early firmware's name for Grace. */
        bool whole = text_after(label, "Grace ") || text_after(label, "TH500 ");
        unsigned long number = strtoul(text_after(socket, "Power Socket"), NULL, 10);
        return (struct sensor){text_after(label, "Module") ? REACH_MODULE
                               : whole                     ? REACH_SOCKET
                                                           : REACH_PART,
                               (int)MIN(number, SOCKET_LIMIT)};
    }
    if (file_number(host->meter_fd, "%s/power%d_is_battery", folder, channel) == 1)
        return (struct sensor){REACH_PART};
    bool node = streq(name, "power_meter") || streq(name, "acpi_power_meter") ||
                !strcasecmp(label, "system") || !strcasecmp(label, "node") ||
                !strcasecmp(label, "platform");
    return (struct sensor){node ? REACH_NODE : REACH_UNKNOWN, -1};
}

static void find_sensor(const struct host *host, const char *device, int channel,
                        struct sensors *sensors)
{
    /* The ACPI meter keeps its files, though not always its name, with the parent device. */
    static const char *const places[] = {"", "/device"}, *const kinds[] = {"input", "average"};
    struct sensor sensor = {REACH_UNKNOWN};
    char folder[NAME_MAX + 32];
    for (size_t place = 0; place < ARRAY_LEN(places); place++) {
        snprintf(folder, sizeof(folder), DEVICES "/%s%s", device, places[place]);
        struct sensor found = identify(host, folder, channel);
        sensor = found.reach > sensor.reach ? found : sensor;
        for (size_t kind = 0; sensor.reach && kind < ARRAY_LEN(kinds); kind++) {
            snprintf(sensor.path, sizeof(sensor.path), "%s/power%d_%s", folder, channel,
                     kinds[kind]);
            if (faccessat(host->meter_fd, sensor.path, F_OK, 0) == 0) {
                *APPEND(sensors->all, sensors->count) = sensor;
                return;
            }
        }
    }
}

static struct meter *open_sensor(struct source *source, const struct sensor *sensor, int domain)
{
    struct meters *meters = source->outputs->meters;
    if (meters_add_file(source, domain, sensor->socket, sensor->path, 1e-6) < 0)
        return NULL;
    return &meters->all[meters->count - 1];
}

/* Opens the first sensor of the whole node; with `sound`, the first that works. */
static bool open_node(struct source *source, const struct sensors *sensors, bool sound)
{
    for (size_t i = 0; i < sensors->count; i++) {
        const struct sensor *sensor = &sensors->all[i];
        struct meter *meter =
            sensor->reach == REACH_NODE ? open_sensor(source, sensor, DOMAIN_NODE) : NULL;
        if (!meter)
            continue;
        meter_probe(meter);
        if (!sound || !meter->fault)
            return true;
        meters_remove(source->outputs->meters, meter);
    }
    return false;
}

/* Opens the sensors of that reach, one for each socket. Returns whether there are any. */
static bool open_sockets(struct source *source, const struct sensors *sensors, enum reach reach,
                         int domain)
{
    struct cpus seen = {0};
    for (size_t i = 0; i < sensors->count; i++) {
        const struct sensor *sensor = &sensors->all[i];
        if (sensor->reach != reach || cpus_has(&seen, sensor->socket))
            continue;
        cpus_add(&seen, sensor->socket);
        struct meter *meter = open_sensor(source, sensor, domain);
        /* On Arm the kernel's number of a package may be an offset in an ACPI table. */
        int package = topology_nth_package(source->setup->topology, sensor->socket);
        if (meter && domain == DOMAIN_PACKAGE && package >= 0)
            meter->package = package;
        if (meter)
            meter->lacks_gpus = domain == DOMAIN_NODE && reach == REACH_SOCKET;
    }
    return cpus_count(&seen);
}

static void find_meters(struct source *source)
{
    const struct host *host = source->setup->host;
    AUTO_LISTING struct listing devices = {0};
    struct sensors sensors = {0};
    file_list(host->meter_fd, &devices, DEVICES);
    for (size_t i = 0; i < devices.count; i++)
        for (int channel = 1; channel <= CHANNEL_LIMIT; channel++)
            find_sensor(host, devices.names[i], channel, &sensors);
    open_sockets(source, &sensors, REACH_SOCKET, DOMAIN_PACKAGE);
    /* A Grace Superchip has no sensor of its module, which is its two sockets. */
    if (!open_node(source, &sensors, true) &&
        !open_sockets(source, &sensors, REACH_MODULE, DOMAIN_NODE) &&
        !open_sockets(source, &sensors, REACH_SOCKET, DOMAIN_NODE) &&
        !open_node(source, &sensors, false))
        source_off(&source->status,
                   "Where the firmware has a power meter: modprobe acpi_power_meter.",
                   "no hwmon sensor measures the whole node");
    free(sensors.all);
    meters_commit(source, 0);
}

/* The last read, until it is published. */
struct power_readings {
    int64_t read_ns, averages_ns;
    struct power_reading {
        int result;
        struct meter_value value;
        double average_s;
    } each[]; /* one for each of the source's meters */
};

static void read_hwmon(struct source *source, int64_t now_ns)
{
    struct power_readings *readings = source->state;
    struct power_reading *reading = readings->each;
    bool averages = !readings->averages_ns || now_ns - readings->averages_ns >= AVERAGE_GAP_NS;
    readings->read_ns = now_ns;
    if (averages)
        readings->averages_ns = now_ns;
    METERS_FOREACH (meter, source->outputs->meters) {
        if (meter->source != source)
            continue;
        reading->result = meter_read(meter, &reading->value);
        if (averages)
            reading->average_s =
                file_number(source->setup->host->meter_fd, "%s_interval", meter->path) / 1e3;
        reading++;
    }
}

static void publish_hwmon(struct source *source)
{
    const struct power_readings *readings = source->state;
    const struct power_reading *reading = readings->each;
    source->present = source->n_columns > 0;
    METERS_FOREACH (meter, source->outputs->meters) {
        if (meter->source != source)
            continue;
        meter_take_power(meter, reading->result, reading->value.raw, readings->read_ns);
        meter->average_s = reading->average_s > PROMPT_AVERAGE_S ? reading->average_s : 0;
        reading++;
    }
}

static void open_hwmon(struct source *source)
{
    struct host *host = source->setup->host;
    find_meters(source);
    source->state = xcalloc(1, sizeof(struct power_readings) +
                                   source->n_columns * sizeof(struct power_reading));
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
