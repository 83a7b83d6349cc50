/* NVIDIA GPUs, through NVML. A reset or a change of MIG mode fails while any process has the GPU
 * open, so each is open only while the daemon's `hold` allows it. Every call may block: use one
 * worker thread, never the event loop. */
#pragma once

#include "collectors/gpu/gpu.h"

struct nvml;

struct nvml *nvml_new(int proc_fd);
void nvml_free(struct nvml *nvml);

/* Closes the GPUs that may not be held. That closes the others too, until the next attach. */
void nvml_let_go(struct nvml *nvml, enum gpu_hold hold);

/* The same, and then opens those that may. What fails is tried again a few seconds later. */
void nvml_attach(struct nvml *nvml, enum gpu_hold hold, int64_t now_ns);

bool nvml_is_installed(const struct nvml *nvml);
bool nvml_is_attached(const struct nvml *nvml);

/* After an attach: adds a reading for each GPU, or sets the status if there is none. */
void nvml_read(struct nvml *nvml, struct gpu_readings *readings, struct source_status *status);

/* From the next attaching or letting go, those GPUs count as if a program had them open. */
void nvml_set_given(struct nvml *nvml, uint64_t slots);
