/* How a job ended: from how its tasks did, where the kernel shows that, and from its end hook. */
#pragma once

#include "daemon/jobs/job.h"

/* Takes what BPF saw of the process `pid` in that step, which may be -1. `from_inside` is whether
 * the parent or the sender that it names is one of the job's own programs. */
void job_note_ending(struct job *job, int step, int pid, const struct exact_ending *ending,
                     bool from_inside);

/* At its end. `traced` is whether BPF would have seen a kill, so that none means 0. */
void job_close_oom_count(struct job *job, bool traced);

/* Sets the outcome of a finished run, and the exit code unless a hook gave one that means
 * something.
 */
void job_decide_outcome(struct job *job);
