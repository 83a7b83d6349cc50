/* Sampling a job faster than the ticks, for its first while, with timers of its own tasks. For the
 * event loop's thread. */
#pragma once

#include "collectors/bpf/profile_abi.h"
#include "daemon/jobs/job_table.h"

/* Takes the timers. They are closed if the job has had some, or its user or the node has too many.
 */
void fast_start(struct job_table *table, struct job *job, struct task_timers *timers,
                int64_t tick_ns);
void fast_stop(struct job *job, int64_t now_ns);

/* Whether the sample counts for that job, of whose tasks it is. The job's timers slow down, and
 * then stop, as it gets enough. */
bool fast_admit(const struct job_table *table, struct job *job, const struct leaf_sample *sample,
                int64_t tick_ns, int64_t now_ns);
