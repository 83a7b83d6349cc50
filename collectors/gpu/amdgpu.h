/* AMD GPUs, through the sysfs files of the amdgpu driver. No file stays open, so nothing stands in
 * the way of a reset or of new partitions. A read may block: use one worker thread. */
#pragma once

#include "collectors/gpu/gpu.h"

struct amdgpu;

/* An APU's power includes its CPU's. With `package_metered`, it is left to the package's meter. */
struct amdgpu *amdgpu_new(int sysfs, bool package_metered);
void amdgpu_free(struct amdgpu *amdgpu);

/* Adds a reading for each GPU, or sets the status if there is none. An idle GPU that can sleep is
 * left alone unless its slot is in `keep_awake`, and one that sleeps is never woken. */
void amdgpu_read(struct amdgpu *amdgpu, uint64_t keep_awake, struct gpu_readings *readings,
                 struct source_status *status);
