#include "collectors/gpu/nvml.h"

#include <dlfcn.h>

#include "collectors/gpu/api.h"
#include "lib/util/alloc.h"

/* Entries in one answer; past this, the answer counts as missing. */
#define ANSWER_LIMIT 65536

/* clang-format off */
#define FUNCTIONS(each) \
    each(Init_v2) each(Shutdown) each(ErrorString) each(DeviceGetCount_v2) \
    each(DeviceGetHandleByIndex_v2) each(DeviceGetName) each(DeviceGetTotalEnergyConsumption) \
    each(DeviceGetPowerUsage) each(DeviceGetUtilizationRates) each(DeviceGetMemoryInfo) \
    each(DeviceGetComputeRunningProcesses_v2) each(DeviceGetProcessUtilization)
/* clang-format on */

struct device {
    struct nvml_device *handle;
    char name[96];
    /* At the last read; NAN where it gave none. */
    double energy_j, power_w;
    int64_t read_ns;
    uint64_t sample_us;                      /* the latest sample of a process that was used */
    struct gpu_process *processes, *earlier; /* of the last read, and of the one before */
};

struct nvml {
    void *library;
    bool initialized;
    struct device devices[GPU_LIMIT];
    size_t count;
#define DECLARE(name) __typeof__(nvml##name) *name;
    FUNCTIONS(DECLARE)
};

static int load(struct nvml *nvml, struct error *error)
{
    /* Never unmapped, in case a thread of its own outlives nvmlShutdown(). */
    nvml->library = dlopen(NVML_LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!nvml->library)
        return FAIL(error, ENOENT, "no NVIDIA driver: %s", dlerror());
    const char *absent = NULL;
#define LOAD(name)                                                                                 \
    if (!(*(void **)&nvml->name = dlsym(nvml->library, "nvml" #name)))                             \
        absent = "nvml" #name;
    FUNCTIONS(LOAD)
    if (absent)
        return FAIL(error, ENOSYS, "the NVIDIA driver is too old: it lacks %s", absent);
    int result = nvml->Init_v2();
    if (result != NVML_SUCCESS)
        return FAIL(error, ENODEV, "NVML does not start: %s", nvml->ErrorString(result));
    nvml->initialized = true;
    return 0;
}

static int find_devices(struct nvml *nvml, struct error *error)
{
    unsigned count = 0;
    int result = nvml->DeviceGetCount_v2(&count);
    if (count > GPU_LIMIT)
        return FAIL(error, E2BIG, "there are %u GPUs, and the limit is %d", count, GPU_LIMIT);
    for (unsigned i = 0; i < count; i++) {
        struct device *device = &nvml->devices[nvml->count];
        if ((result = nvml->DeviceGetHandleByIndex_v2(i, &device->handle)) != NVML_SUCCESS)
            continue;
        if (nvml->DeviceGetName(device->handle, device->name, sizeof(device->name)) != NVML_SUCCESS)
            snprintf(device->name, sizeof(device->name), "GPU %u", i);
        device->energy_j = device->power_w = NAN;
        nvml->count++;
    }
    if (nvml->count)
        return 0;
    return FAIL(error, ENODEV, "NVML offers no GPU%s%s", result == NVML_SUCCESS ? "" : ": ",
                result == NVML_SUCCESS ? "" : nvml->ErrorString(result));
}

int nvml_open(struct nvml **nvml, struct error *error)
{
    struct nvml *opened = xcalloc(1, sizeof(*opened));
    int result = load(opened, error);
    if (result == 0)
        result = find_devices(opened, error);
    if (result == 0)
        *nvml = opened;
    else
        nvml_close(opened);
    return result;
}

size_t nvml_count(const struct nvml *nvml)
{
    return nvml->count;
}

static double read_energy(const struct nvml *nvml, struct device *device, int64_t now_ns)
{
    uint64_t energy_mj;
    unsigned power_mw;
    double energy_j = NAN, power_w = NAN;
    if (nvml->DeviceGetTotalEnergyConsumption(device->handle, &energy_mj) == NVML_SUCCESS)
        energy_j = (double)energy_mj / 1e3;
    else if (nvml->DeviceGetPowerUsage(device->handle, &power_mw) == NVML_SUCCESS)
        power_w = power_mw / 1e3;
    double used_j = isnan(energy_j) ? (power_w + device->power_w) / 2 *
                                          (double)(now_ns - device->read_ns) / NS_PER_S
                                    : energy_j - device->energy_j;
    device->energy_j = energy_j;
    device->power_w = power_w;
    device->read_ns = now_ns;
    /* The total starts again when the driver is reloaded. */
    return used_j >= 0 ? used_j : NAN;
}

static struct gpu_process *find_process(struct gpu_reading *reading, unsigned pid)
{
    for (size_t i = 0; i < reading->n_processes; i++)
        if (reading->processes[i].pid == (int)pid)
            return &reading->processes[i];
    return NULL;
}

/* Whether to ask again, with the room that NVML asked for and some for what starts meanwhile. */
static bool make_room(int result, unsigned asked, unsigned *room)
{
    if (result != NVML_ERROR_INSUFFICIENT_SIZE || *room >= ANSWER_LIMIT)
        return false;
    *room = MIN(2 * MIN(MAX(asked, *room), ANSWER_LIMIT), ANSWER_LIMIT);
    return true;
}

static void read_processes(const struct nvml *nvml, struct device *device,
                           struct gpu_reading *reading)
{
    AUTO_FREE struct nvml_process *listed = NULL;
    unsigned room = 64, count;
    int result;
    do {
        listed = xrealloc(listed, count = room, sizeof(*listed));
        result = nvml->DeviceGetComputeRunningProcesses_v2(device->handle, &count, listed);
    } while (make_room(result, count, &room));

    free(device->earlier);
    device->earlier = device->processes;
    reading->processes = device->processes = xcalloc(MIN(count, room), sizeof(struct gpu_process));
    reading->n_processes = 0;
    for (unsigned i = 0; result == NVML_SUCCESS && i < MIN(count, room); i++) {
        double bytes = listed[i].memory_bytes == NVML_VALUE_NOT_AVAILABLE
                           ? NAN
                           : (double)listed[i].memory_bytes;
        /* A process is listed once for each MIG instance that it uses. */
        struct gpu_process *process = find_process(reading, listed[i].pid);
        if (process)
            process->memory_bytes = add_measured(process->memory_bytes, bytes);
        else
            reading->processes[reading->n_processes++] =
                (struct gpu_process){(int)listed[i].pid, bytes, NAN};
    }
}

static void read_shares(const struct nvml *nvml, struct device *device, struct gpu_reading *reading)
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

void nvml_read(struct nvml *nvml, int64_t now_ns, struct gpu_reading *readings)
{
    for (size_t i = 0; i < nvml->count; i++) {
        struct device *device = &nvml->devices[i];
        struct gpu_reading *reading = &readings[i];
        struct nvml_utilization rates;
        struct nvml_memory memory;
        snprintf(reading->name, sizeof(reading->name), "%s", device->name);
        reading->energy_j = read_energy(nvml, device, now_ns);
        reading->utilization = reading->memory_bytes = NAN;
        if (nvml->DeviceGetUtilizationRates(device->handle, &rates) == NVML_SUCCESS)
            reading->utilization = MIN(rates.gpu_percent, 100) / 100.0;
        if (nvml->DeviceGetMemoryInfo(device->handle, &memory) == NVML_SUCCESS)
            reading->memory_bytes = (double)memory.used;
        read_processes(nvml, device, reading);
        if (reading->n_processes)
            read_shares(nvml, device, reading);
    }
}

void nvml_close(struct nvml *nvml)
{
    if (!nvml)
        return;
    for (size_t i = 0; i < nvml->count; i++) {
        free(nvml->devices[i].processes);
        free(nvml->devices[i].earlier);
    }
    if (nvml->initialized)
        nvml->Shutdown();
    if (nvml->library)
        dlclose(nvml->library);
    free(nvml);
}
