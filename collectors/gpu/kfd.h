/* Which compute processes are on which AMD GPU, from amdkfd's files under sysfs. */
#pragma once

#include "collectors/gpu/gpu.h"

/* A GPU, or one partition of it. */
struct kfd_node {
    unsigned gpu_id;
    unsigned render_minor;
    char device[24]; /* its PCI address without the function, such as "0000:c1:00." */
    int gpu;         /* for the caller to set: the index of its reading, or -1 */
};

/* A zeroed one is empty. */
struct kfd {
    struct kfd_node *nodes;
    size_t count;
    int refusal; /* the errno with which a node could not be read, or 0 */
};

void kfd_load(struct kfd *kfd, int sysfs);
void kfd_release(struct kfd *kfd);

/* Adds each process to the readings of the GPUs that it has memory or a queue on. Where the lists
 * may be short, it marks them so and returns false. */
bool kfd_list_processes(const struct kfd *kfd, int sysfs, struct gpu_reading *gpus, size_t count);
