/* Lets a scripted machine follow the loads of the self-test. coretally-scripted tallies what they
 * do in the file SCRIPT.work, which the test makes, and the script says what that counts as:
 *
 *   per_work       {EVENT: {KIND: count for each, "cpus": LIST}}, added to the event's rate. EVENT
 *                  is named as in `rates` or `meters`, and KIND is one of those below. With "cpus",
 *                  only the work on those counts.
 *   cache_bytes    the size of the cache whose misses are tallied
 *   energy_files   {PATH under --sysfs: {"idle_w", "busy_w", "range", "unit_j"}}: energy counters
 *                  that are up to date whenever they are opened. Each busy CPU adds `busy_w`. */
#pragma once

#include "lib/util/json.h"

/* instructions, misses, cpu_ns and wall_ns */
enum work_kind { WORK_INSTRUCTIONS, WORK_MISSES, WORK_CPU_NS, WORK_WALL_NS, WORK_KINDS };

/* To the CPU that this thread is on. */
void work_add(enum work_kind kind, double amount);

/* So far, on that CPU or with -1 on all; 0 without the file. */
double work_done(enum work_kind kind, int cpu);

/* What `per_work` has added to that event so far. */
double work_count(const json_t *script, const char *event, int cpu);

/* A descriptor for a path in `energy_files`; -1 for any other. */
int work_open_energy_file(const json_t *script, const char *path);
