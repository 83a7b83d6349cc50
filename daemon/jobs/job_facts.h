/* The job as its scheduler knows it: its name, account, array, limits and the like. Each comes from
 * the best source that has spoken of it: see enum fact_source. */
#pragma once

#include "daemon/jobs/job.h"

/* From a start or an end. */
void job_facts_give(struct job *job, const struct job_event *event);

/* From the variables of one of its tasks, as job_environment_select() or BPF kept them. */
void job_facts_take_environment(struct job *job, const char *variables, size_t size,
                                enum fact_source source);

/* Whether no task's variables have described it yet. */
bool job_facts_want_environment(const struct job *job);

/* From its id, and from a cgroup that may have the memory controller. */
void job_facts_read_id(struct job *job);
void job_facts_read_cgroup(struct job *job, const char *path);

/* When its time limit runs out, by the wall clock; 0 if that is not known. */
int64_t job_deadline_us(const struct job *job);

/* For resume_state.c. `state` may be NULL. */
json_t *job_facts_to_json(const struct job *job);
void job_facts_from_json(struct job *job, const json_t *state);
