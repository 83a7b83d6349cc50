/* A job's cgroups and steps, and what the cgroups' files say of it. Nothing here changes its state.
 */
#pragma once

#include "daemon/jobs/job.h"

#define STEP_LIMIT 1000

/* Whether it has that very cgroup, and not only one of its name. */
bool job_has_cgroup(const struct job *job, const struct cgroup *cgroup);

/* The index of its cgroup of that path, or -1. */
int job_find_cgroup(const struct job *job, const char *path);
void job_drop_cgroup(struct job *job, size_t index);

/* Whether any of its cgroups has a task, but for that at `except`, which may be -1. */
bool job_cgroups_have_tasks(const struct job *job, int except);

/* Reads the cpuset and the throttling of its cgroups. */
void job_read_cgroups(struct job *job, const struct cpus *online);

/* Adds those of `pids` that are its tasks to `own`. A job that has only CPUs has the processes that
 * may run nowhere else. */
void job_pick_pids(const struct job *job, int proc_fd, const struct pids *pids, struct pids *own);

/* Opens the step, unless it is open, and gives it the folder at `path`. Under cgroup v1 it has one
 * in each hierarchy. */
void job_add_step_folder(struct job *job, const char *name, const char *path, int64_t now_us);

/* Returns whether that was the step's last folder, and then marks the step as removed. */
bool job_remove_step_folder(struct job *job, const char *name);

/* Ends the steps that were removed, or with `all` every one. */
void job_close_steps(struct job *job, bool all, int64_t now_us);

/* Names each open step after the program that has used the most CPU time in it. */
void job_name_steps(struct job *job);

/* Whether a further step may carry on its ended run. Between the steps of an allocation that has
 * no batch script, Slurm removes the job's cgroup and makes it again. */
bool job_may_resume(const struct job *job);
