/* What becomes of the runs that the last daemon left running. Only for this folder. */
#pragma once

#include "daemon/jobs/lifecycle/transitions.h"

/* Carries on with those whose cgroup or process is still there, and marks the rest as lost. */
int on_restart(struct job_set *set, struct error *error);
