/* A stand-in for libnvidia-ml.so.1. MOCK_GPUS names a JSON file, which is read on every call:
 *
 *     [{"power_w": 200, "utilization": 80, "memory_bytes": 1e9,
 *       "processes": [{"pid": 7, "memory_bytes": 1e9, "utilization": 80}]}]
 *
 * Energy is the power over real time, or "energy_j" where that is given. "old": true has no energy
 * counter, "lost": true fails every call, and a figure that is left out is not supported.
 * "together": true hides it unless NVML started with every GPU attached.
 * "secret": true refuses the list of processes. GPU N is at the PCI address 0000:0N:00.0.
 *
 * As the real one holds /dev/nvidiaN, it holds a descriptor named nvidiaN from the time that it
 * attaches a GPU until the last shutdown. */

#include <sys/mman.h>

#include "collectors/gpu/api.h"
#include "collectors/gpu/gpu.h"
#include "lib/util/clock.h"
#include "lib/util/json.h"

static struct nvml_device {
    double energy_j, read_s, power_w;
    int fd; /* or 0 */
} devices[GPU_LIMIT];
static _Atomic int starts;

static json_t *load_all(void)
{
    const char *path = getenv("MOCK_GPUS");
    return path ? json_load_file(path, 0, NULL) : NULL;
}

/* NULL if it is lost. */
static json_t *load(const struct nvml_device *device)
{
    AUTO_JSON json_t *all = load_all();
    json_t *gpu = json_array_get(all, device - devices);
    return json_is_true(json_object_get(gpu, "lost")) ? NULL : json_incref(gpu);
}

static int figure(const json_t *object, const char *key, double *value)
{
    *value = json_number_value(json_object_get(object, key));
    if (!object)
        return NVML_ERROR_GPU_IS_LOST;
    return json_object_get(object, key) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

static int device_figure(const struct nvml_device *device, const char *key, double *value)
{
    AUTO_JSON json_t *gpu = load(device);
    return figure(gpu, key, value);
}

static void attach(size_t index)
{
    char name[32];
    snprintf(name, sizeof(name), "nvidia%zu", index);
    if (!devices[index].fd)
        devices[index].fd = memfd_create(name, MFD_CLOEXEC);
}

int nvmlInitWithFlags(unsigned flags)
{
    AUTO_JSON json_t *all = load_all();
    for (size_t i = 0; !(flags & NVML_INIT_FLAG_NO_ATTACH) && i < json_array_size(all); i++)
        attach(i);
    starts += all != NULL;
    return all ? NVML_SUCCESS : NVML_ERROR_DRIVER_NOT_LOADED;
}

int nvmlInit_v2(void)
{
    return nvmlInitWithFlags(0);
}

int nvmlShutdown(void)
{
    if (--starts)
        return NVML_SUCCESS;
    /* Closing a real GPU takes time too. */
    usleep(50000);
    for (size_t i = 0; i < GPU_LIMIT; i++) {
        if (devices[i].fd)
            close(devices[i].fd);
        devices[i].fd = 0;
    }
    return NVML_SUCCESS;
}

const char *nvmlErrorString(int result)
{
    if (result == NVML_ERROR_NO_PERMISSION)
        return "Insufficient Permissions";
    if (result == NVML_ERROR_GPU_IS_LOST)
        return "GPU is lost";
    return result == NVML_ERROR_DRIVER_NOT_LOADED ? "Driver Not Loaded" : "Unknown Error";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    AUTO_JSON json_t *all = load_all();
    *count = MIN(json_array_size(all), GPU_LIMIT);
    return NVML_SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct nvml_device **device)
{
    AUTO_JSON json_t *gpu = load(*device = &devices[index]);
    attach(index);
    return gpu ? NVML_SUCCESS : NVML_ERROR_GPU_IS_LOST;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, struct nvml_device **device)
{
    unsigned index = strtoul(address + strlen("0000:"), NULL, 16);
    AUTO_JSON json_t *gpu = load(&devices[index]);
    if (json_is_true(json_object_get(gpu, "together")) && !devices[index].fd)
        return NVML_ERROR_NOT_FOUND;
    return nvmlDeviceGetHandleByIndex_v2(index, device);
}

int nvmlDeviceGetName(struct nvml_device *device, char *name, unsigned size)
{
    snprintf(name, size, "Mock GPU %td", device - devices);
    return NVML_SUCCESS;
}

int nvmlDeviceGetTotalEnergyConsumption(struct nvml_device *device, uint64_t *energy_mj)
{
    AUTO_JSON json_t *gpu = load(device);
    if (json_is_true(json_object_get(gpu, "old")))
        return NVML_ERROR_NOT_SUPPORTED;
    double time_s = clock_s(CLOCK_MONOTONIC), given_j;
    device->energy_j += device->power_w * (time_s - device->read_s);
    device->read_s = time_s;
    int result = figure(gpu, "power_w", &device->power_w);
    bool given = figure(gpu, "energy_j", &given_j) == NVML_SUCCESS;
    *energy_mj = (uint64_t)(1e3 * (given ? given_j : device->energy_j));
    return given ? NVML_SUCCESS : result;
}

int nvmlDeviceGetPowerUsage(struct nvml_device *device, unsigned *power_mw)
{
    double value;
    int result = device_figure(device, "power_w", &value);
    *power_mw = (unsigned)(1e3 * value);
    return result;
}

int nvmlDeviceGetUtilizationRates(struct nvml_device *device, struct nvml_utilization *rates)
{
    double value;
    int result = device_figure(device, "utilization", &value);
    *rates = (struct nvml_utilization){(unsigned)value};
    return result;
}

int nvmlDeviceGetMemoryInfo(struct nvml_device *device, struct nvml_memory *memory)
{
    double value;
    int result = device_figure(device, "memory_bytes", &value);
    *memory = (struct nvml_memory){.used = (uint64_t)value};
    return result;
}

int nvmlDeviceGetComputeRunningProcesses_v2(struct nvml_device *device, unsigned *count,
                                            struct nvml_process *processes)
{
    AUTO_JSON json_t *gpu = load(device);
    const json_t *list = json_object_get(gpu, "processes");
    unsigned room = *count;
    if (json_is_true(json_object_get(gpu, "secret")))
        return NVML_ERROR_NO_PERMISSION;
    if ((*count = json_array_size(list)) > room)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++) {
        double pid, bytes;
        figure(json_array_get(list, i), "pid", &pid);
        bool known = figure(json_array_get(list, i), "memory_bytes", &bytes) == NVML_SUCCESS;
        processes[i] = (struct nvml_process){(unsigned)pid,
                                             known ? (uint64_t)bytes : NVML_VALUE_NOT_AVAILABLE};
    }
    return gpu ? NVML_SUCCESS : NVML_ERROR_GPU_IS_LOST;
}

int nvmlDeviceGetProcessUtilization(struct nvml_device *device, struct nvml_process_sample *samples,
                                    unsigned *count, uint64_t after_us)
{
    AUTO_JSON json_t *gpu = load(device);
    const json_t *list = json_object_get(gpu, "processes");
    if (json_array_size(list) > *count) {
        *count = json_array_size(list);
        return NVML_ERROR_INSUFFICIENT_SIZE;
    }
    *count = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        double pid, percent;
        figure(json_array_get(list, i), "pid", &pid);
        figure(json_array_get(list, i), "utilization", &percent);
        if (percent > 0)
            samples[(*count)++] =
                (struct nvml_process_sample){(unsigned)pid, after_us + 1, (unsigned)percent};
    }
    return *count ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}
