#include "daemon/sampling/devices.h"

#include "daemon/loop/worker.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define POLL_GAP_NS (950 * NS_PER_MS)
#define SLOW_METER_LIMIT 16

struct devices {
    struct work work;
    struct sampler *sampler;
    gpu_listener *on_gpus;
    void *context;
    struct worker *worker;
    struct host *host;
    struct source_status status;
    int64_t started_ns;

    /* The worker's while a read is under way. */
    struct nvml *nvml;
    size_t n_gpus;
    struct gpu_reading *fresh;
    int64_t fresh_ns;
    struct meter slow[SLOW_METER_LIMIT]; /* copies, with descriptors of their own */
    size_t n_slow;

    struct gpu_reading *latest;
    int64_t latest_ns;
    double span_s;
};

static void read_devices(struct work *work)
{
    struct devices *devices = (struct devices *)work;
    devices->fresh_ns = devices->host->monotonic_ns(devices->host);
    if (devices->nvml)
        nvml_read(devices->nvml, devices->fresh_ns, devices->fresh);
    for (size_t i = 0; i < devices->n_slow; i++)
        devices->slow[i].power_w = meter_read_slow(devices->host, &devices->slow[i]);
}

static void take_readings(struct work *work)
{
    struct devices *devices = (struct devices *)work;
    struct meters *meters = devices->sampler->energy.meters;
    for (const struct meter *copy = devices->slow; copy < devices->slow + devices->n_slow; copy++)
        for (struct meter *meter = meters->all; meter < meters->all + meters->count; meter++)
            if (meter->source == copy->source && streq(meter->name, copy->name) &&
                !isnan(copy->power_w)) {
                meter->power_w = copy->power_w;
                meter->power_ns = devices->fresh_ns;
            }
    while (devices->n_slow)
        close(devices->slow[--devices->n_slow].fd);

    devices->span_s =
        devices->latest_ns ? (double)(devices->fresh_ns - devices->latest_ns) / NS_PER_S : NAN;
    devices->latest_ns = devices->fresh_ns;
    memcpy(devices->latest, devices->fresh, devices->n_gpus * sizeof(*devices->latest));
    if (devices->n_gpus)
        devices->on_gpus(devices->context, devices->latest, devices->n_gpus, devices->span_s);
}

void devices_poll(struct devices *devices, struct sampler *sampler)
{
    devices->sampler = sampler;
    const struct meters *meters = sampler->energy.meters;
    sampler->energy.gpus_metered = devices->n_gpus > 0;
    if (!worker_idle(devices->worker) || sampler->now_ns - devices->started_ns < POLL_GAP_NS)
        return;
    for (size_t i = 0; i < meters->count && devices->n_slow < SLOW_METER_LIMIT; i++)
        if (meters->all[i].source->slow) {
            devices->slow[devices->n_slow] = meters->all[i];
            devices->slow[devices->n_slow++].fd = fcntl(meters->all[i].fd, F_DUPFD_CLOEXEC, 0);
        }
    devices->started_ns = sampler->now_ns;
    if (devices->n_slow || devices->n_gpus)
        worker_submit(devices->worker, &devices->work);
}

struct devices *devices_open(struct mailbox *mailbox, struct sampler *sampler,
                             gpu_listener *on_gpus, void *context)
{
    struct devices *devices = xcalloc(1, sizeof(*devices));
    struct error error;
    devices->work = (struct work){read_devices, take_readings};
    devices->on_gpus = on_gpus;
    devices->context = context;
    devices->host = sampler->host;
    devices->worker = worker_new(mailbox);
    devices->status.name = "nvml";
    if (nvml_open(&devices->nvml, &error) == 0) {
        devices->n_gpus = nvml_count(devices->nvml);
        source_on(&devices->status, "%zu GPUs", devices->n_gpus);
    } else {
        source_off(&devices->status, "On a node with NVIDIA GPUs, install their driver.", "%s",
                   error.text);
    }
    devices->fresh = xcalloc(devices->n_gpus, sizeof(*devices->fresh));
    devices->latest = xcalloc(devices->n_gpus, sizeof(*devices->latest));
    devices_poll(devices, sampler);
    return devices;
}

bool devices_idle(const struct devices *devices)
{
    return !devices || worker_idle(devices->worker);
}

void devices_close(struct devices *devices)
{
    if (!devices)
        return;
    worker_free(devices->worker);
    if (devices->nvml)
        nvml_close(devices->nvml);
    free(devices->fresh);
    free(devices->latest);
    free(devices);
}

const struct source_status *devices_status(const struct devices *devices)
{
    return &devices->status;
}

json_t *devices_gpus(const struct devices *devices, double *power_w)
{
    json_t *gpus = json_array();
    size_t count = devices->latest_ns ? devices->n_gpus : 0;
    *power_w = count ? 0 : NAN;
    for (size_t i = 0; i < count; i++) {
        const struct gpu_reading *gpu = &devices->latest[i];
        double watts = gpu->energy_j / devices->span_s;
        *power_w += watts;
        json_array_append_new(gpus, json_pack("{s:i, s:o, s:o, s:o, s:o}", "gpu", (int)i, "name",
                                              json_text(gpu->name), "power_w", json_figure(watts),
                                              "utilization", json_figure(gpu->utilization),
                                              "memory_bytes", json_count(gpu->memory_bytes)));
    }
    return gpus;
}
