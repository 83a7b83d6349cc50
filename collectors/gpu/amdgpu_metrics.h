/* amdgpu's binary file gpu_metrics, whose layouts are in the kernel's kgd_pp_interface.h. */
#pragma once

#include "lib/util/base.h"

/* Whether it is the table of an APU of the Ryzen kind. MI300A has that of other Instinct GPUs. */
bool amdgpu_metrics_of_apu(const uint8_t *table, size_t size);

/* The energy accumulator in joules; NAN where the table has none that can be trusted. Of GPUs
 * before MI300, only MI200 (`aldebaran`) has a known unit. */
double amdgpu_metrics_energy_j(const uint8_t *table, size_t size, bool aldebaran);
