#include "collectors/gpu/nvml_library.h"

#include <dlfcn.h>

int nvml_library_load(struct nvml_library *nvml, bool by_address, struct error *error)
{
    /* Never unmapped, in case a thread of its own outlives nvmlShutdown(). */
    if (!nvml->file)
        nvml->file = dlopen(NVML_LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!nvml->file)
        return FAIL(error, ENOENT, "no NVIDIA driver: %s", dlerror());
    const char *absent = NULL;
#define LOAD(name)                                                                                 \
    if (!(*(void **)&nvml->name = dlsym(nvml->file, "nvml" #name)))                                \
        absent = "nvml" #name;
    NVML_FUNCTIONS(LOAD)
    if (by_address) {
        NVML_BY_ADDRESS_FUNCTIONS(LOAD)
    }
    return absent ? FAIL(error, ENOSYS, "the NVIDIA driver is too old: it lacks %s", absent) : 0;
}

void nvml_library_unload(struct nvml_library *nvml)
{
    if (nvml->file)
        dlclose(nvml->file);
    *nvml = (struct nvml_library){0};
}
