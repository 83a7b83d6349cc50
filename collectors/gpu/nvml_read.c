#include "collectors/gpu/nvml_read.h"

#include "lib/util/alloc.h"

/* Entries in one answer; past this, the answer counts as missing. */
#define ANSWER_LIMIT 65536

static void read_energy(const struct nvml_library *nvml, struct nvml_gpu *device, int64_t now_ns,
                        struct gpu_reading *reading)
{
    uint64_t energy_mj;
    unsigned power_mw;
    double counter_j = NAN, power_w = NAN;
    char failure[96] = "";
    if (nvml->DeviceGetTotalEnergyConsumption(device->handle, &energy_mj) == NVML_SUCCESS)
        counter_j = (double)energy_mj / 1e3;
    if (!(counter_j > 0)) {
        int result = nvml->DeviceGetPowerUsage(device->handle, &power_mw);
        if (result == NVML_SUCCESS)
            power_w = power_mw / 1e3;
        else
            snprintf(failure, sizeof(failure), "it gives no power (%s)", nvml->ErrorString(result));
    }
    gpu_meter_advance(&device->meter, counter_j, power_w, failure, now_ns, reading);
}

/* Whether to ask again, with the room that NVML asked for and some for what starts meanwhile. */
static bool make_room(int result, unsigned asked, unsigned *room)
{
    if (result != NVML_ERROR_INSUFFICIENT_SIZE || *room >= ANSWER_LIMIT)
        return false;
    *room = MIN(2 * MIN(MAX(asked, *room), ANSWER_LIMIT), ANSWER_LIMIT);
    return true;
}

static void read_processes(const struct nvml_library *nvml, const struct nvml_gpu *device,
                           struct gpu_reading *reading)
{
    AUTO_FREE struct nvml_process *listed = NULL;
    unsigned room = 64, count;
    int result;
    do {
        listed = xrealloc(listed, count = room, sizeof(*listed));
        result = nvml->DeviceGetComputeRunningProcesses_v2(device->handle, &count, listed);
    } while (make_room(result, count, &room));

    reading->unlisted = result != NVML_SUCCESS;
    if (reading->unlisted)
        gpu_add_trouble(reading, "it does not list its processes (%s)", nvml->ErrorString(result));
    if (result == NVML_ERROR_NO_PERMISSION)
        reading->remedy = "In MIG mode, let the daemon's user read the mig/monitor device in "
                          "/dev/nvidia-caps. If the driver loaded after the service started, "
                          "restart the service.";
    for (unsigned i = 0; !reading->unlisted && i < MIN(count, room); i++) {
        double bytes = listed[i].memory_bytes == NVML_VALUE_NOT_AVAILABLE
                           ? NAN
                           : (double)listed[i].memory_bytes;
        gpu_add_process(reading, (struct gpu_process){(int)listed[i].pid, bytes, NAN});
    }
}

static void read_shares(const struct nvml_library *nvml, struct nvml_gpu *device,
                        struct gpu_reading *reading)
{
    AUTO_FREE struct nvml_process_sample *samples = NULL;
    unsigned room = 128, count;
    int result;
    do {
        samples = xrealloc(samples, count = room, sizeof(*samples));
        result =
            nvml->DeviceGetProcessUtilization(device->handle, samples, &count, device->sample_us);
    } while (make_room(result, count, &room));
    /* NVML_ERROR_NOT_FOUND is either idleness or a read that came before the next sample. */
    if (result != NVML_SUCCESS)
        return;
    count = MIN(count, room);
    for (size_t k = 0; k < reading->n_processes; k++) {
        double percent = 0, found = 0;
        for (unsigned i = 0; i < count; i++)
            if ((int)samples[i].pid == reading->processes[k].pid && samples[i].sm_percent <= 100) {
                percent += samples[i].sm_percent;
                found++;
            }
        /* Only processes that used the device have samples. */
        reading->processes[k].utilization = found ? percent / found / 100 : 0;
    }
    for (unsigned i = 0; i < count; i++)
        device->sample_us = MAX(device->sample_us, samples[i].time_us);
}

static void read_usage(const struct nvml_library *nvml, const struct nvml_gpu *device,
                       struct gpu_reading *reading)
{
    struct nvml_utilization rates;
    struct nvml_memory memory = {0};
    int busy = nvml->DeviceGetUtilizationRates(device->handle, &rates),
        used = nvml->DeviceGetMemoryInfo(device->handle, &memory);
    gpu_set_usage(reading, busy == NVML_SUCCESS ? (double)rates.gpu_percent : NAN,
                  used == NVML_SUCCESS ? (double)memory.used : NAN, (double)memory.total);
    if (busy != NVML_SUCCESS && !reading->unlisted)
        gpu_add_trouble(reading, "it gives no utilization (%s)", nvml->ErrorString(busy));
}

void nvml_read_gpu(const struct nvml_library *nvml, struct nvml_gpu *device, int64_t now_ns,
                   struct gpu_reading *reading)
{
    read_energy(nvml, device, now_ns, reading);
    read_processes(nvml, device, reading);
    if (reading->n_processes)
        read_shares(nvml, device, reading);
    read_usage(nvml, device, reading);
}
