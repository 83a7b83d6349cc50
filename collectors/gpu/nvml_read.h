/* The figures of one NVIDIA GPU that is open. */
#pragma once

#include "collectors/gpu/gpu.h"
#include "collectors/gpu/nvml_library.h"

struct nvml_gpu {
    struct nvml_device *handle;
    struct gpu_meter meter;
    uint64_t sample_us; /* the latest sample of a process that was used */
};

void nvml_read_gpu(const struct nvml_library *nvml, struct nvml_gpu *device, int64_t now_ns,
                   struct gpu_reading *reading);
