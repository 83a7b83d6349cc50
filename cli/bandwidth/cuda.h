/* Copies to, from and between NVIDIA GPUs, through the driver's library where it is installed. */
#pragma once

#include "lib/util/error.h"

struct cuda;

/* One end of a copy: the memory at `host`, or where that is NULL, a GPU's. */
struct endpoint {
    void *host;
    size_t gpu;
};

/* *cuda is NULL on a machine with no driver or no GPU, which is no failure. */
int cuda_open(struct cuda **cuda, struct error *error);
void cuda_close(struct cuda *cuda);
DEFINE_AUTO(struct cuda *, cuda_close)

/* 0 for NULL. */
size_t cuda_count(const struct cuda *cuda);

/* Times copies of `bytes`, and of one byte for the latency. At least one end is a GPU. */
int cuda_copy(struct cuda *cuda, struct endpoint from, struct endpoint to, size_t bytes,
              double *mb_s, double *latency_us, struct error *error);
