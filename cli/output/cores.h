/* The CPUs of a /v1/node answer, on a terminal. */
#pragma once

#include "lib/util/json.h"

/* A row for each CPU. */
void cores_print_table(FILE *out, json_t *cpus);

/* A character for each CPU, by NUMA node and core, in lines of at most `columns`. */
void cores_print_map(FILE *out, json_t *cpus, int columns, bool colour);
