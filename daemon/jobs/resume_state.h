/* A run's `resume` notes: what the daemon needs to pick it up again after a restart. */
#pragma once

#include "daemon/jobs/job.h"

void resume_state_write(struct job *job);

/* Restores the job from its run's notes, if it has any. Its cgroups may be gone since. */
void resume_state_read(struct job *job);

/* Whether they were written since the machine last started. */
bool resume_state_is_current(const struct run *run);
unsigned resume_state_flags(const struct run *run);
void resume_state_add_flags(struct run *run, unsigned flags);

/* Whether the run had that very cgroup, not just one of its name. */
bool resume_state_has_cgroup(const struct run *run, const struct cgroup *cgroup);
