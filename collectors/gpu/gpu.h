/* What the GPUs of every vendor give, and the checks that their readings go through. */
#pragma once

#include "collectors/source.h"

#define GPU_LIMIT 32 /* of each vendor */

/* Readings older than this are not shown, and power is not integrated over a longer gap. */
#define GPU_STALE_NS (25 * NS_PER_S)
#define GPU_STALE_REASON "the GPUs' driver does not answer"

/* Which NVIDIA GPUs may be kept open. One that is open cannot be reset or change its MIG mode. */
enum gpu_hold {
    GPU_HOLD_NONE,
    GPU_HOLD_BUSY,        /* only those that a CUDA program is seen to have open too */
    GPU_HOLD_UNLESS_IDLE, /* the same, or all if they cannot be told or opened apart */
    GPU_HOLD_ALL,         /* this also keeps awake an AMD GPU that could sleep */
};

struct gpu_process {
    int pid;
    double memory_bytes;
    double utilization; /* in proportion to its part of the device's; or NAN */
};

struct gpu_reading {
    char name[96];
    unsigned slot;      /* below 64; it stays the same when the other vendor's GPUs come or go */
    double energy_j;    /* since the last read; NAN at first */
    double utilization; /* 0 to 1 */
    double memory_bytes;
    struct gpu_process *processes;
    size_t n_processes;
    bool unlisted;   /* it may have processes that are not in the list */
    bool unread;     /* it was left alone, so only its name is known */
    bool in_package; /* an APU whose energy is already in the package's, and NAN here */

    char trouble[200];  /* why figures are missing; or "" */
    bool unmetered;     /* its energy is one of them */
    const char *remedy; /* or NULL */
};

/* One read of all GPUs. A zeroed one is empty. */
struct gpu_readings {
    struct gpu_reading *all;
    size_t count;
    int64_t read_ns; /* 0 before the first */
    double span_s;   /* since the read before; NAN after the first */
};

#define GPUS_FOREACH(gpu, readings)                                                                \
    for (struct gpu_reading * (gpu) = (readings)->all;                                             \
         (gpu) != (readings)->all + (readings)->count; (gpu)++)

/* The source's output. Only the atomic members are shared with the thread that reads. */
struct gpus {
    struct gpu_readings latest;
    _Atomic enum gpu_hold hold; /* set by the daemon */
    _Atomic uint64_t given;     /* the same: slots that may be open under any hold but NONE */
    _Atomic bool held;          /* some GPU is open, or is being opened */
};

void gpu_readings_release(struct gpu_readings *readings);

/* The energy of all GPUs; NAN if that of any is unknown. */
double gpu_readings_energy_j(const struct gpu_readings *readings);

/* Whether the energy of some GPU is being measured. */
bool gpu_readings_metered(const struct gpu_readings *readings);

/* Whether some GPU may be at work, and nothing says for whom or at what power. */
bool gpu_readings_hide_work(const struct gpu_readings *readings, int64_t now_ns);

/* Why some of its figures are missing, or NULL. */
const char *gpu_reason(const struct gpu_reading *gpu);

/* The rest is for the vendors' files. */

/* Adds one in which every figure is missing. */
struct gpu_reading *gpu_readings_add(struct gpu_readings *readings, const char *name,
                                     unsigned slot);

/* Adds a clause to its `trouble`. Runs keep these, so they must not hold a figure that varies. */
void gpu_add_trouble(struct gpu_reading *gpu, const char *format, ...) PRINTF(2, 3);

/* Adds the process, or adds to its figures: it may be on several partitions of the GPU. */
void gpu_add_process(struct gpu_reading *gpu, struct gpu_process process);

/* A value that cannot be true is left missing, with that as the trouble. Any may be NAN. */
void gpu_set_usage(struct gpu_reading *gpu, double busy_percent, double used_bytes,
                   double total_bytes);

/* A GPU's energy counter or power at its last read. A zeroed one has had none. */
struct gpu_meter {
    double counter_j, power_w;
    int64_t read_ns;
    bool frozen;
};

/* Sets the GPU's `energy_j` from the counter, or from the power where the counter is NAN or stays
 * at 0. Where both are NAN, the trouble is that `failure`. */
void gpu_meter_advance(struct gpu_meter *meter, double counter_j, double power_w,
                       const char *failure, int64_t now_ns, struct gpu_reading *gpu);
