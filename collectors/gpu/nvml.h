/* NVIDIA GPUs, through NVML, which is loaded at run time. Every call may block: use one worker
 * thread, never the event loop. */
#pragma once

#include "lib/util/error.h"

#define GPU_LIMIT 32

struct gpu_process {
    int pid;
    double memory_bytes;
    double utilization; /* its part of the device's, 0 to 1, since the last read; or NAN */
};

struct gpu_reading {
    char name[96];
    double energy_j;    /* since the last read (integrated power on older devices); NAN at first */
    double utilization; /* 0 to 1 */
    double memory_bytes;
    struct gpu_process *processes; /* they last until the read after the next */
    size_t n_processes;
};

/* The latest readings of all GPUs. */
struct gpus {
    struct gpu_reading *readings;
    size_t count;
    int64_t read_ns; /* 0 before the first */
    double span_s;   /* since the read before; NAN after the first */
};

struct nvml;

/* Fails, with the reason, where there is no library, driver or device, or where there are more
 * than GPU_LIMIT. */
int nvml_open(struct nvml **nvml, struct error *error);
size_t nvml_count(const struct nvml *nvml);

/* Fills nvml_count() readings. `now_ns` is the monotonic clock. */
void nvml_read(struct nvml *nvml, int64_t now_ns, struct gpu_reading *readings);
void nvml_close(struct nvml *nvml);
