/* What a scheduler's variables say of a job, in the environment of a hook or a task. An environment
 * is `size` bytes of NAME=VALUE entries, each ended by a NUL. */
#pragma once

#include "lib/util/json.h"

/* Room for the variables that are kept of one environment. */
#define JOB_VARIABLES_BYTES 2048

/* Copies only the entries that describe a job, with long values cut, and gives their size. That is
 * 0 where they do not fit. A NUL must follow the environment. */
size_t job_environment_select(const char *environment, size_t size, char kept[JOB_VARIABLES_BYTES]);

/* Sets the fields of a start, from `name` to `deadline`, that the variables give for the job with
 * that id. Variables about some other job give a name at most. False if they give nothing. */
bool job_environment_describe(const char *environment, size_t size, const char *id, json_t *fields);

/* Whether Slurm's variables there name that job. */
bool job_environment_is_of_slurm_job(const char *environment, size_t size, const char *id);

/* Sets array_job_id and array_task_id from an id of PBS or LSF, such as 123[4].server. */
void job_id_describe(const char *id, json_t *fields);

/* Reads a list of GPUs such as "0,2", which may be empty, as a mask. False for any other text. */
#define GPU_LIST_LIMIT 64
bool gpu_list_parse(const char *list, uint64_t *places);
