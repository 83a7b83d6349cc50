/* The part of NVML's binary interface that we use, declared from its reference manual so that the
 * build needs no NVIDIA header. */
#pragma once

#include <stdint.h>

#define NVML_LIBRARY "libnvidia-ml.so.1"

enum {
    NVML_SUCCESS = 0,
    NVML_ERROR_NOT_SUPPORTED = 3,
    NVML_ERROR_NO_PERMISSION = 4,
    NVML_ERROR_NOT_FOUND = 6,
    NVML_ERROR_INSUFFICIENT_SIZE = 7,
    NVML_ERROR_DRIVER_NOT_LOADED = 9,
    NVML_ERROR_GPU_IS_LOST = 15,
    NVML_ERROR_LIB_RM_VERSION_MISMATCH = 18,
};
#define NVML_INIT_FLAG_NO_ATTACH 2
#define NVML_VALUE_NOT_AVAILABLE UINT64_MAX

struct nvml_device;

struct nvml_utilization {
    unsigned gpu_percent, memory_percent;
};

struct nvml_memory {
    uint64_t total, free, used;
};

struct nvml_process {
    unsigned pid;
    uint64_t memory_bytes;
    unsigned gpu_instance, compute_instance;
};

struct nvml_process_sample {
    unsigned pid;
    uint64_t time_us;
    unsigned sm_percent, memory_percent, encoder_percent, decoder_percent;
};

/* All of these are in drivers since release 470. */
int nvmlInit_v2(void);
int nvmlInitWithFlags(unsigned flags);
int nvmlShutdown(void);
const char *nvmlErrorString(int result);
int nvmlDeviceGetCount_v2(unsigned *count);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct nvml_device **device);
int nvmlDeviceGetHandleByPciBusId_v2(const char *address, struct nvml_device **device);
int nvmlDeviceGetName(struct nvml_device *device, char *name, unsigned size);
int nvmlDeviceGetTotalEnergyConsumption(struct nvml_device *device, uint64_t *energy_mj);
int nvmlDeviceGetPowerUsage(struct nvml_device *device, unsigned *power_mw);
int nvmlDeviceGetUtilizationRates(struct nvml_device *device, struct nvml_utilization *rates);
int nvmlDeviceGetMemoryInfo(struct nvml_device *device, struct nvml_memory *memory);
int nvmlDeviceGetComputeRunningProcesses_v2(struct nvml_device *device, unsigned *count,
                                            struct nvml_process *processes);
int nvmlDeviceGetProcessUtilization(struct nvml_device *device, struct nvml_process_sample *samples,
                                    unsigned *count, uint64_t after_us);
