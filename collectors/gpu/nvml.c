#include "collectors/gpu/nvml.h"

#include "collectors/gpu/nvidia_proc.h"
#include "collectors/gpu/nvml_read.h"
#include "lib/util/alloc.h"

#define RETRY_NS (5 * NS_PER_S)

struct device {
    char name[96];
    bool wanted;
    bool tried;  /* since NVML started, which may have left it open even if that failed */
    int failure; /* of the last try */
    struct nvml_gpu gpu;
};

struct nvml {
    int proc_fd;
    struct nvml_library library;
    /* Empty where /proc does not show the driver, as in some sandboxes. Then only NVML knows the
     * GPUs, and they are opened all together. */
    struct nvidia_gpus listed;
    struct device devices[GPU_LIMIT];
    size_t count;
    enum gpu_hold hold;
    uint64_t given;
    bool together; /* the driver refused a GPU alone, so all are opened or none */
    bool started;
    int64_t retry_ns;
    struct source_status failure; /* has a text while NVML cannot be started */
};

struct nvml *nvml_new(int proc_fd)
{
    struct nvml *nvml = xcalloc(1, sizeof(*nvml));
    nvml->proc_fd = proc_fd;
    return nvml;
}

/* NVML has no call that closes one GPU. */
static void stop(struct nvml *nvml)
{
    if (nvml->started)
        nvml->library.Shutdown();
    nvml->started = false;
    for (size_t i = 0; i < nvml->count; i++) {
        nvml->devices[i].gpu.handle = NULL;
        nvml->devices[i].tried = false;
    }
}

static void forget_devices(struct nvml *nvml)
{
    stop(nvml);
    memset(nvml->devices, 0, sizeof(nvml->devices));
    nvml->count = MIN(nvml->listed.count, GPU_LIMIT);
    nvml->retry_ns = 0;
    nvml->together = false;
    for (size_t i = 0; i < nvml->count; i++)
        memcpy(nvml->devices[i].name, nvml->listed.all[i].model, sizeof(nvml->devices[i].name));
}

static size_t count_in_use(const struct nvml *nvml)
{
    size_t count = 0;
    for (size_t i = 0; i < nvml->listed.count; i++)
        count += nvml->listed.all[i].in_use;
    return count;
}

static bool may_hold(const struct nvml *nvml, size_t index)
{
    if (!nvml->listed.count)
        return nvml->hold >= GPU_HOLD_UNLESS_IDLE;
    if (nvml->hold == GPU_HOLD_ALL || nvml->hold == GPU_HOLD_NONE)
        return nvml->hold == GPU_HOLD_ALL;
    if (!nvml->together)
        return nvml->listed.all[index].in_use || nvml->given >> index & 1;
    size_t in_use = count_in_use(nvml);
    return nvml->hold == GPU_HOLD_BUSY ? in_use == nvml->listed.count : in_use > 0;
}

void nvml_set_given(struct nvml *nvml, uint64_t slots)
{
    nvml->given = slots;
}

void nvml_let_go(struct nvml *nvml, enum gpu_hold hold)
{
    nvml->hold = hold;
    if (nvidia_gpus_update(&nvml->listed, nvml->proc_fd))
        forget_devices(nvml);
    bool any = false;
    for (size_t i = 0; i < nvml->count; i++) {
        struct device *device = &nvml->devices[i];
        any |= device->wanted = may_hold(nvml, i);
        if (device->tried && !device->wanted)
            stop(nvml);
    }
    if (!any)
        stop(nvml);
    /* The refusal may have been a passing one, as during a reset. */
    nvml->together &= any || count_in_use(nvml);
}

static const char *remedy_for(int result)
{
    if (result == NVML_ERROR_LIB_RM_VERSION_MISMATCH)
        return "After an upgrade of NVIDIA's driver, load its new modules and restart the daemon.";
    if (result == NVML_ERROR_NO_PERMISSION)
        return "Let the daemon's user read and write /dev/nvidia*.";
    return "Load NVIDIA's driver and make its device files, as nvidia-persistenced or a run of "
           "nvidia-smi does. The daemon keeps trying.";
}

static void start(struct nvml *nvml)
{
    const struct nvml_library *library = &nvml->library;
    unsigned count = nvml->listed.count;
    int result = count && !nvml->together ? library->InitWithFlags(NVML_INIT_FLAG_NO_ATTACH)
                                          : library->Init_v2();
    nvml->started = result == NVML_SUCCESS;
    if (nvml->started && !count)
        result = library->DeviceGetCount_v2(&count);
    if (result != NVML_SUCCESS)
        source_off(&nvml->failure, remedy_for(result), "NVML does not start (%s)",
                   library->ErrorString(result));
    else if (!count)
        source_off(&nvml->failure, NULL, "NVML offers no GPU");
    else if (count > GPU_LIMIT)
        source_off(&nvml->failure, NULL, "there are %u GPUs, and the limit is %d", count,
                   GPU_LIMIT);
    if (nvml->failure.text[0]) {
        stop(nvml);
        return;
    }
    nvml->count = count;
    for (size_t i = 0; i < count; i++)
        nvml->devices[i].wanted = may_hold(nvml, i);
}

static bool open_device(struct nvml *nvml, unsigned index)
{
    const struct nvml_library *library = &nvml->library;
    struct device *device = &nvml->devices[index];
    struct nvml_device *handle;
    char name[sizeof(device->name)];
    device->tried = true;
    device->failure =
        nvml->listed.count
            ? library->DeviceGetHandleByPciBusId_v2(nvml->listed.all[index].address, &handle)
            : library->DeviceGetHandleByIndex_v2(index, &handle);
    if (device->failure != NVML_SUCCESS)
        return false;
    device->gpu.handle = handle;
    if (library->DeviceGetName(handle, name, sizeof(name)) == NVML_SUCCESS)
        memcpy(device->name, name, sizeof(name));
    return true;
}

static bool wants_any(const struct nvml *nvml)
{
    for (size_t i = 0; i < nvml->count; i++)
        if (nvml->devices[i].wanted)
            return true;
    return !nvml->listed.count && may_hold(nvml, 0);
}

/* Whether a GPU that /proc lists was refused for no fault of its own. */
static bool needs_all_open(const struct nvml *nvml)
{
    for (size_t i = 0; nvml->listed.count && i < nvml->count; i++) {
        int failure = nvml->devices[i].failure;
        if (nvml->devices[i].tried && failure != NVML_SUCCESS &&
            failure != NVML_ERROR_GPU_IS_LOST && failure != NVML_ERROR_NO_PERMISSION)
            return true;
    }
    return false;
}

static void attach(struct nvml *nvml, enum gpu_hold hold, int64_t now_ns)
{
    nvml_let_go(nvml, hold);
    bool due = now_ns >= nvml->retry_ns, failed = false;
    if (!nvml->started && (due || !nvml->failure.text[0])) {
        struct error error;
        nvml->failure = (struct source_status){0};
        if (nvml_library_load(&nvml->library, nvml->listed.count, &error) < 0)
            source_off(&nvml->failure, "On a node with NVIDIA GPUs, install their driver.", "%s",
                       error.text);
        else if (wants_any(nvml))
            start(nvml);
        failed = nvml->failure.text[0];
    }
    for (unsigned i = 0; nvml->started && i < nvml->count; i++) {
        const struct device *device = &nvml->devices[i];
        if (device->wanted && !device->gpu.handle && (due || !device->tried))
            failed |= !open_device(nvml, i);
    }
    if (failed)
        nvml->retry_ns = now_ns + RETRY_NS;
}

void nvml_attach(struct nvml *nvml, enum gpu_hold hold, int64_t now_ns)
{
    attach(nvml, hold, now_ns);
    if (nvml->together || !needs_all_open(nvml))
        return;
    stop(nvml);
    nvml->together = true;
    attach(nvml, hold, now_ns);
}

bool nvml_is_installed(const struct nvml *nvml)
{
    return nvml->library.file;
}

bool nvml_is_attached(const struct nvml *nvml)
{
    return nvml->started;
}

static void explain_closed(const struct nvml *nvml, const struct device *device,
                           struct gpu_reading *reading)
{
    bool idle = nvml->listed.count && !nvml->listed.all[device - nvml->devices].in_use;
    bool failed = device->wanted || !nvml->library.file;
    reading->unlisted = !idle;
    reading->unread = !failed;
    reading->unmetered = failed;
    if (failed && nvml->failure.text[0]) {
        gpu_add_trouble(reading, "%s", nvml->failure.text);
        reading->remedy = nvml->failure.remedy;
    } else if (failed) {
        gpu_add_trouble(reading, "it cannot be opened (%s)",
                        nvml->library.ErrorString(device->failure));
        reading->remedy =
            device->failure == NVML_ERROR_GPU_IS_LOST ? NULL : remedy_for(device->failure);
    }
}

void nvml_read(struct nvml *nvml, struct gpu_readings *readings, struct source_status *status)
{
    if (!nvml->count)
        source_off(status, nvml->failure.remedy, "%s",
                   nvml->failure.text[0] ? nvml->failure.text
                                         : "not started during a pause or a prolog");
    for (unsigned i = 0; i < nvml->count; i++) {
        struct device *device = &nvml->devices[i];
        struct gpu_reading *reading =
            gpu_readings_add(readings, device->name[0] ? device->name : "NVIDIA GPU", i);
        if (device->gpu.handle) {
            nvml_read_gpu(&nvml->library, &device->gpu, readings->read_ns, reading);
        } else {
            device->gpu.meter = (struct gpu_meter){0};
            explain_closed(nvml, device, reading);
        }
    }
}

void nvml_free(struct nvml *nvml)
{
    stop(nvml);
    nvml_library_unload(&nvml->library);
    nvidia_gpus_release(&nvml->listed);
    free(nvml);
}
