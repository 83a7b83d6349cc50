/* A job's storage I/O. BPF gives all of it with each sample. Without BPF, scans of its processes
 * give the bytes, but for what came after the last one, which only its end can tell. */
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/jobs/memory_scan.h"

/* What one of its owners did on one CPU in the sample that began at `from_ns`. */
void job_io_take_traced(struct job *job, const struct exact_io *io, int64_t from_ns);

/* Says that BPF followed it in a sample, so that what it did not do there is a measured 0. */
void job_io_note_traced(struct job *job, bool has_bytes);

void job_io_take_scan(struct job *job, const struct memory_scan *scan);

/* At its end. Unless BPF followed it, its bytes are at least those that the end gave. */
void job_io_close(struct job *job, bool traced);
