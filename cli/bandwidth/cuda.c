#include "cli/bandwidth/cuda.h"

#include <dlfcn.h>

#include "cli/bandwidth/stopwatch.h"
#include "lib/util/alloc.h"

enum { CUDA_STUB_LIBRARY = 34, CUDA_NO_DEVICE = 100 };

/* The driver's functions, which give 0 for success. */
struct driver {
    int (*init)(unsigned flags);
    int (*describe)(int result, const char **text);
    int (*count_devices)(int *count);
    int (*get_device)(int *device, int ordinal);
    int (*retain_context)(void **context, int device);
    int (*release_context)(int device);
    int (*use_context)(void *context);
    int (*enable_peer)(void *context, unsigned flags);
    int (*synchronize)(void);
    int (*allocate)(uint64_t *address, size_t bytes);
    int (*release)(uint64_t address);
    int (*pin)(void *host, size_t bytes, unsigned flags);
    int (*unpin)(void *host);
    int (*upload)(uint64_t to, const void *from, size_t bytes);
    int (*download)(void *to, uint64_t from, size_t bytes);
    int (*copy_peer)(uint64_t to, void *to_context, uint64_t from, void *from_context,
                     size_t bytes);
};

static const struct {
    const char *name;
    size_t offset;
} symbols[] = {
    {"cuInit", offsetof(struct driver, init)},
    {"cuGetErrorString", offsetof(struct driver, describe)},
    {"cuDeviceGetCount", offsetof(struct driver, count_devices)},
    {"cuDeviceGet", offsetof(struct driver, get_device)},
    {"cuDevicePrimaryCtxRetain", offsetof(struct driver, retain_context)},
    {"cuDevicePrimaryCtxRelease", offsetof(struct driver, release_context)},
    {"cuCtxSetCurrent", offsetof(struct driver, use_context)},
    {"cuCtxEnablePeerAccess", offsetof(struct driver, enable_peer)},
    {"cuCtxSynchronize", offsetof(struct driver, synchronize)},
    {"cuMemAlloc_v2", offsetof(struct driver, allocate)},
    {"cuMemFree_v2", offsetof(struct driver, release)},
    {"cuMemHostRegister_v2", offsetof(struct driver, pin)},
    {"cuMemHostUnregister", offsetof(struct driver, unpin)},
    {"cuMemcpyHtoD_v2", offsetof(struct driver, upload)},
    {"cuMemcpyDtoH_v2", offsetof(struct driver, download)},
    {"cuMemcpyPeer", offsetof(struct driver, copy_peer)},
};

struct gpu {
    int device;
    void *context; /* NULL until it is first used */
};

struct cuda {
    struct driver driver;
    struct gpu *gpus;
    size_t count;
};

/* An endpoint that is ready for copies. */
struct side {
    void *pinned;
    void *context;
    uint64_t address;
};

static int fail(const struct cuda *cuda, int result, struct error *error)
{
    const char *text = NULL;
    cuda->driver.describe(result, &text);
    return FAIL(error, EIO, "CUDA error %d: %s", result, text ? text : "unknown");
}

int cuda_open(struct cuda **opened, struct error *error)
{
    *opened = NULL;
    /* The driver starts threads, so it is never unloaded. */
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return 0;
    AUTO(cuda_close) struct cuda *cuda = xcalloc(1, sizeof(*cuda));
    for (size_t i = 0; i < ARRAY_LEN(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return FAIL(error, ENOSYS, "libcuda.so.1 has no %s", symbols[i].name);
        memcpy((char *)&cuda->driver + symbols[i].offset, &function, sizeof(function));
    }
    int count = 0, result = cuda->driver.init(0);
    if (result == CUDA_NO_DEVICE || result == CUDA_STUB_LIBRARY)
        return 0;
    if (result || (result = cuda->driver.count_devices(&count)))
        return fail(cuda, result, error);
    cuda->count = MAX(count, 0);
    cuda->gpus = xcalloc(cuda->count, sizeof(*cuda->gpus));
    *opened = TAKE(cuda);
    return 0;
}

void cuda_close(struct cuda *cuda)
{
    if (!cuda)
        return;
    for (size_t i = 0; i < cuda->count; i++)
        if (cuda->gpus[i].context)
            cuda->driver.release_context(cuda->gpus[i].device);
    free(cuda->gpus);
    free(cuda);
}

size_t cuda_count(const struct cuda *cuda)
{
    return cuda ? cuda->count : 0;
}

/* Host memory is pinned in the context that is current, so a GPU's side is opened first. */
static int open_side(struct cuda *cuda, struct endpoint end, size_t bytes, struct side *side)
{
    const struct driver *driver = &cuda->driver;
    int result;
    if (end.host) {
        result = driver->pin(end.host, bytes, 0);
        side->pinned = result ? NULL : end.host;
        return result;
    }
    struct gpu *gpu = &cuda->gpus[end.gpu];
    if (!gpu->context && ((result = driver->get_device(&gpu->device, (int)end.gpu)) ||
                          (result = driver->retain_context(&gpu->context, gpu->device))))
        return result;
    side->context = gpu->context;
    result = driver->use_context(gpu->context);
    return result ? result : driver->allocate(&side->address, bytes);
}

static void close_side(const struct driver *driver, const struct side *side)
{
    if (side->pinned)
        driver->unpin(side->pinned);
    if (side->address && !driver->use_context(side->context))
        driver->release(side->address);
}

static int time_copies(const struct driver *driver, const struct side *from, const struct side *to,
                       size_t bytes, double *best_s)
{
    *best_s = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start_s = stopwatch_s();
        int result = from->pinned ? driver->upload(to->address, from->pinned, bytes)
                     : to->pinned ? driver->download(to->pinned, from->address, bytes)
                                  : driver->copy_peer(to->address, to->context, from->address,
                                                      from->context, bytes);
        if (result || (result = driver->synchronize()))
            return result;
        *best_s = fmin(*best_s, stopwatch_s() - start_s);
    }
    return 0;
}

int cuda_copy(struct cuda *cuda, struct endpoint from, struct endpoint to, size_t bytes,
              double *mb_s, double *latency_us, struct error *error)
{
    const struct driver *driver = &cuda->driver;
    struct side source = {0}, destination = {0};
    struct side *first = to.host ? &source : &destination;
    struct side *second = to.host ? &destination : &source;
    int result = open_side(cuda, to.host ? from : to, bytes, first);
    if (!result)
        result = open_side(cuda, to.host ? to : from, bytes, second);
    /* Where GPUs have no direct link this fails, and the driver copies through the host. */
    if (!result && second->context && second->context != first->context)
        driver->enable_peer(first->context, 0);

    double copy_s = NAN, byte_s = NAN;
    if (!result)
        result = time_copies(driver, &source, &destination, bytes, &copy_s);
    if (!result)
        result = time_copies(driver, &source, &destination, 1, &byte_s);
    close_side(driver, second);
    close_side(driver, first);
    if (result)
        return fail(cuda, result, error);
    *mb_s = ratio((double)bytes / 1e6, copy_s);
    *latency_us = byte_s * 1e6;
    return 0;
}
