#include "collectors/gpu/gpu.h"

#include "lib/accounting/meter_check.h"
#include "lib/util/alloc.h"

/* The largest modules draw under half of this. */
#define MOST_WATTS 5000.0
/* A counter moves in steps of up to 0.1 s, and a slow read brings the next one close. */
#define STILL_S 0.5

void gpu_readings_release(struct gpu_readings *readings)
{
    GPUS_FOREACH (gpu, readings)
        free(gpu->processes);
    free(readings->all);
    *readings = (struct gpu_readings){0};
}

double gpu_readings_energy_j(const struct gpu_readings *readings)
{
    double joules = NAN;
    GPUS_FOREACH (gpu, readings) {
        if (isnan(gpu->energy_j) && !gpu->in_package)
            return NAN;
        joules = add_measured(joules, gpu->energy_j);
    }
    return joules;
}

bool gpu_readings_metered(const struct gpu_readings *readings)
{
    GPUS_FOREACH (gpu, readings)
        if (!gpu->unread && !gpu->unmetered && !gpu->in_package)
            return true;
    return false;
}

bool gpu_readings_hide_work(const struct gpu_readings *readings, int64_t now_ns)
{
    bool stale = now_ns - readings->read_ns > GPU_STALE_NS;
    GPUS_FOREACH (gpu, readings) {
        bool unknown = gpu->unlisted || (gpu->n_processes && (gpu->unmetered || stale));
        if (unknown && !gpu->in_package && (gpu->utilization != 0 || stale))
            return true;
    }
    return false;
}

const char *gpu_reason(const struct gpu_reading *gpu)
{
    if (gpu->trouble[0])
        return gpu->trouble;
    if (!gpu->unread)
        return NULL;
    return gpu->unlisted ? "it is left alone during a pause or a prolog"
                         : "it is left alone while it is idle";
}

struct gpu_reading *gpu_readings_add(struct gpu_readings *readings, const char *name, unsigned slot)
{
    struct gpu_reading *gpu = APPEND(readings->all, readings->count);
    *gpu = (struct gpu_reading){
        .slot = slot, .energy_j = NAN, .utilization = NAN, .memory_bytes = NAN};
    snprintf(gpu->name, sizeof(gpu->name), "%s", name);
    return gpu;
}

void gpu_add_trouble(struct gpu_reading *gpu, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *clause = xvasprintf(format, args);
    va_end(args);
    size_t length = strlen(gpu->trouble);
    snprintf(gpu->trouble + length, sizeof(gpu->trouble) - length, "%s%s", length ? ", and " : "",
             clause);
}

void gpu_add_process(struct gpu_reading *gpu, struct gpu_process process)
{
    for (size_t i = 0; i < gpu->n_processes; i++) {
        struct gpu_process *known = &gpu->processes[i];
        if (known->pid == process.pid) {
            known->memory_bytes = add_measured(known->memory_bytes, process.memory_bytes);
            known->utilization = add_measured(known->utilization, process.utilization);
            return;
        }
    }
    *APPEND(gpu->processes, gpu->n_processes) = process;
}

void gpu_set_usage(struct gpu_reading *gpu, double busy_percent, double used_bytes,
                   double total_bytes)
{
    if (busy_percent < 0 || busy_percent > 100)
        gpu_add_trouble(gpu, "its utilization is impossible");
    else
        gpu->utilization = busy_percent / 100;

    double most_bytes = total_bytes > 0 ? total_bytes : 0x1p50;
    bool impossible = used_bytes < 0 || used_bytes > most_bytes;
    gpu->memory_bytes = impossible ? NAN : used_bytes;
    /* AMD counts what a process has allocated, which may have been moved to the host's memory. */
    for (size_t i = 0; i < gpu->n_processes; i++)
        if (gpu->processes[i].memory_bytes < 0 || gpu->processes[i].memory_bytes > 0x1p50) {
            gpu->processes[i].memory_bytes = NAN;
            impossible = true;
        }
    if (impossible)
        gpu_add_trouble(gpu, "its memory in use is impossible");
}

/* These two return the trouble, or NULL. `before` has NANs where there was no read. */
static const char *from_counter(struct gpu_meter *now, const struct gpu_meter *before,
                                double span_s, double *joules)
{
    double used_j = now->counter_j - before->counter_j;
    now->frozen = used_j == 0 && (span_s >= STILL_S || before->frozen);
    /* When a counter moves again, nothing says how much of the stall its step covers. */
    if (now->frozen || before->frozen)
        return "its energy counter stands still";
    if (used_j < 0)
        return "its energy counter started again";
    if (used_j > MOST_WATTS * fmax(span_s, 1))
        return "its energy counter made an impossible step";
    *joules = used_j > 0 ? used_j : NAN;
    return NULL;
}

static const char *from_power(struct gpu_meter *now, const struct gpu_meter *before, double span_s,
                              double *joules)
{
    double watts = now->power_w;
    if (power_check(watts, MOST_WATTS)) {
        now->power_w = NAN;
        return watts == 0 ? "its power reads 0" : "its power is impossible";
    }
    if (span_s * NS_PER_S < GPU_STALE_NS)
        *joules = (watts + before->power_w) / 2 * span_s;
    return NULL;
}

void gpu_meter_advance(struct gpu_meter *meter, double counter_j, double power_w,
                       const char *failure, int64_t now_ns, struct gpu_reading *gpu)
{
    struct gpu_meter before = meter->read_ns ? *meter : (struct gpu_meter){NAN, NAN};
    double span_s = meter->read_ns ? (double)(now_ns - meter->read_ns) / NS_PER_S : NAN;
    bool counts = counter_j > 0 || (counter_j == 0 && (before.counter_j > 0 || isnan(power_w)));
    *meter = (struct gpu_meter){counter_j, counts ? NAN : power_w, now_ns};
    const char *trouble = counts           ? from_counter(meter, &before, span_s, &gpu->energy_j)
                          : isnan(power_w) ? failure
                                           : from_power(meter, &before, span_s, &gpu->energy_j);
    gpu->unmetered = trouble;
    if (trouble)
        gpu_add_trouble(gpu, "%s", trouble);
}
