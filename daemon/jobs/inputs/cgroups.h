/* Runs as their cgroups come and go. Every call is safe to repeat. */
#pragma once

#include "daemon/jobs/job_table.h"
#include "lib/accounting/cgroup_pattern.h"

enum sighting {
    SIGHTING_NEW,  /* it has just been made */
    SIGHTING_OLD,  /* it was there before the last sample, and what it has used is not known */
    SIGHTING_USED, /* one of its files changed, as when its first task came or its last one left */
};

/* A job's cgroup is there, or with `step` that folder of it. */
void cgroups_seen(struct jobs *jobs, const struct job_match *match, const char *path,
                  const char *step, enum sighting sighting);

/* A job's cgroup came and went before it could be looked at. */
void cgroups_missed(struct jobs *jobs, const struct job_match *match);

/* Any folder was removed. */
void cgroups_removed(struct jobs *jobs, const char *path);

/* After a batch of those calls: takes one sample, and then starts and ends the runs. A sample any
 * sooner would charge nobody with what the batch's other new jobs had used by then. */
void cgroups_settle(struct jobs *jobs);

/* Finds the removals that went unreported. */
void cgroups_check(struct jobs *jobs);

/* Gives a job that cgroup, whose path it takes. From then on, only its cgroups count. */
void job_add_cgroup(struct jobs *jobs, struct job *job, struct cgroup *cgroup, bool old);
bool job_has_cgroup(const struct job *job, const struct cgroup *cgroup);
