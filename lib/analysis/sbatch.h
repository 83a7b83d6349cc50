/* The #SBATCH lines that follow from a Slurm job's findings. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/json.h"

/* A new array of lines such as "#SBATCH --mem=100M". It is empty where there is nothing to correct,
 * and for a run that is no Slurm job. */
json_t *sbatch_lines(const struct run *run, const json_t *findings);

/* Rounds up to a limit that a person would ask for: minutes, or quarters of an hour. */
double sbatch_round_time(double seconds);
