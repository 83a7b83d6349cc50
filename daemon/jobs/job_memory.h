/* A job's peak memory: the most that it needed at once, without file cache and without what it had
 * before it became the job. Two sources give figures that err low, and the higher one stands: the
 * BPF program sees every peak of the pages that its processes map, and scans see all its pages at
 * some moments. Where a peak may have escaped both, the job gets LIMIT_MEMORY. */
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/jobs/memory_scan.h"

/* Just after the job got a cgroup or a process. `traced` says whether BPF follows it. */
void job_memory_begin(struct job *job, bool traced);

/* Leaves out what its cgroup or process holds now. Reads each process's counters. */
void job_memory_inherit(struct job *job, int proc_fd);

/* Says where a scan of a located job is to look. The caller releases the scan. */
void job_memory_plan_scan(const struct job *job, struct memory_scan *scan);
void job_memory_take_scan(struct job *job, const struct memory_scan *scan, bool traced);

/* A peak that the BPF program saw among some or all of its tasks. */
void job_memory_take_traced(struct job *job, uint64_t pages);

/* Reads its memory cgroup, or the node's shared memory, while the job's last state is still there.
 * Does not touch /proc. */
void job_memory_read_last(struct job *job);

/* The same at its end, which may come before any scan. */
void job_memory_close(struct job *job, bool traced);
