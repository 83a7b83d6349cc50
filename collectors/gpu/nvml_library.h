/* NVML's functions, loaded at run time. Loading them opens no device. */
#pragma once

#include "collectors/gpu/api.h"
#include "lib/util/error.h"

/* clang-format off */
#define NVML_FUNCTIONS(each) \
    each(Init_v2) each(Shutdown) each(ErrorString) each(DeviceGetCount_v2) \
    each(DeviceGetHandleByIndex_v2) each(DeviceGetName) each(DeviceGetTotalEnergyConsumption) \
    each(DeviceGetPowerUsage) each(DeviceGetUtilizationRates) each(DeviceGetMemoryInfo) \
    each(DeviceGetComputeRunningProcesses_v2) each(DeviceGetProcessUtilization)
#define NVML_BY_ADDRESS_FUNCTIONS(each) each(InitWithFlags) each(DeviceGetHandleByPciBusId_v2)
/* clang-format on */

struct nvml_library {
    void *file;
#define NVML_DECLARE(name) __typeof__(nvml##name) *name;
    NVML_FUNCTIONS(NVML_DECLARE)
    NVML_BY_ADDRESS_FUNCTIONS(NVML_DECLARE)
};

/* Fails, with the reason, where the library is absent or lacks a function. Those that open one GPU
 * by its address are needed only with `by_address`. It may be called again. */
int nvml_library_load(struct nvml_library *nvml, bool by_address, struct error *error);
void nvml_library_unload(struct nvml_library *nvml);
