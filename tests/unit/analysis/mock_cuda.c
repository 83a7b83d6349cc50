/* libcuda.so.1 with MOCK_GPUS devices, of which number MOCK_FULL_GPU has no free memory. Copies
 * take a time that tells their direction. Misuse and leaks abort. */
#include <time.h>

#include "lib/util/base.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

static int retained[8], *current;
static int allocations;
static const void *pinned;

static int setting(const char *name)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : -1;
}

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* An address holds its device and its size. */
static void require_room(uint64_t address, const int *context, size_t bytes)
{
    require(address >> 40 == (uint64_t)(context - retained) && bytes <= (uint32_t)address);
}

static int transfer(size_t bytes, long mb_s)
{
    struct timespec pause = {.tv_nsec = (long)bytes * 1000 / mb_s};
    return nanosleep(&pause, NULL);
}

__attribute__((destructor)) static void check_leaks(void)
{
    for (size_t i = 0; i < ARRAY_LEN(retained); i++)
        require(!retained[i]);
    require(!allocations && !pinned);
}

int cuInit(UNUSED unsigned flags)
{
    return setting("MOCK_GPUS") > 0 ? 0 : setting("MOCK_GPUS") == 0 ? 100 : 803;
}

int cuGetErrorString(int result, const char **text)
{
    *text = result == 2 ? "out of memory" : "driver mismatch";
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = setting("MOCK_GPUS");
    return 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    retained[device]++;
    *context = &retained[device];
    return 0;
}

int cuDevicePrimaryCtxRelease(int device)
{
    require(retained[device]-- > 0);
    return 0;
}

int cuCtxSetCurrent(void *context)
{
    current = context;
    return 0;
}

int cuCtxEnablePeerAccess(void *context, UNUSED unsigned flags)
{
    require(context != current);
    return 217;
}

int cuCtxSynchronize(void)
{
    return 0;
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes)
{
    if (current - retained == setting("MOCK_FULL_GPU"))
        return 2;
    *address = (uint64_t)(current - retained) << 40 | bytes;
    allocations++;
    return 0;
}

int cuMemFree_v2(uint64_t address)
{
    require_room(address, current, 0);
    allocations--;
    return 0;
}

int cuMemHostRegister_v2(void *host, UNUSED size_t bytes, UNUSED unsigned flags)
{
    require(current && !pinned);
    pinned = host;
    return 0;
}

int cuMemHostUnregister(void *host)
{
    require(host == pinned);
    pinned = NULL;
    return 0;
}

int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes)
{
    require(from == pinned);
    require_room(to, current, bytes);
    return transfer(bytes, 50);
}

int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes)
{
    require(to == pinned);
    require_room(from, current, bytes);
    return transfer(bytes, 400);
}

int cuMemcpyPeer(uint64_t to, void *to_context, uint64_t from, void *from_context, size_t bytes)
{
    require_room(to, to_context, bytes);
    require_room(from, from_context, bytes);
    return transfer(bytes, 4000);
}
