/* What NVIDIA's driver tells of its GPUs in /proc, which takes no open device. */
#pragma once

#include "collectors/file.h"

struct nvidia_gpu {
    char address[24]; /* on the PCI bus */
    char model[96];
    char uuid[48]; /* "" until the GPU has first been started */
    bool in_use;   /* a CUDA program has it open */
};

/* In the order of their addresses, which is nvidia-smi's. A zeroed one is empty. */
struct nvidia_gpus {
    struct nvidia_gpu *all;
    size_t count;
    struct listing folders;
};

/* Brings `in_use` up to date. Returns true if the GPUs are not those of the last call. */
bool nvidia_gpus_update(struct nvidia_gpus *gpus, int proc_fd);
void nvidia_gpus_release(struct nvidia_gpus *gpus);
