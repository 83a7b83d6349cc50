/* Reads the runs in a text: JSON Lines, or the same objects spread over lines, in an array, or in
 * an answer of /v1/jobs. */
#pragma once

#include "lib/runs/json.h"

/* Of one value in the text, which is in memory whole while it is read. A run with all the threads
 * that the daemon keeps is within each. */
#define RUN_RECORD_LIMIT (16 << 20)
#define RUN_VALUE_LIMIT 1000000
#define RUN_CONTAINER_LIMIT 100000
#define RUN_DEPTH_LIMIT 16

/* Start with {text, size}. */
struct run_lines {
    const char *text;
    size_t size;
    bool any_members; /* skips those that no run has, instead of refusing them */
    size_t at, value_at;
    bool in_list;  /* `at` is inside an array of runs, where the text cannot be cut */
    json_t *jobs;  /* the runs of the answer that is being read, if any */
    size_t number; /* how many have been taken from either */
};

/* Gives 1 with the next run, and its member "cursor" or -1; or 0 after the last. The run's key is
 * its member "serial", or -1. -EINVAL names the line. */
int run_lines_next(struct run_lines *lines, struct run **run, int64_t *cursor, struct error *error);
void run_lines_release(struct run_lines *lines);
