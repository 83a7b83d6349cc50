/* Why Slurm ended a job. The Epilog is not told, but slurmstepd writes it in slurmd's log. */
#pragma once

#include <stdbool.h>

/* "timeout", "cancelled", "requeued" or "killed", by the log that $SLURM_CONF names; NULL where it
 * does not say. With `steps_count`, a job without a batch script here may be judged by a step.
 * It is no proof that the job was ended: users can get text into that log. They can take
 * none out, so `unsignalled` is sure: the log has the script's launch, and no signal to the job. */
const char *slurmd_log_kill_cause(const char *job_id, bool steps_count, bool *unsignalled);
