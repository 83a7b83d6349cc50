/* What changed between two runs, or between two sets of runs. */
#pragma once

#include "lib/events/metrics.h"
#include "lib/util/json.h"

struct compared {
    struct run_list runs; /* at least one, with their profiles */
    /* Beside a single run: others like it, which show how much such runs differ anyway. */
    struct run_list peers;
};

/* The body of /v1/compare, but for the names of its sides. docs/profiles.md describes it. */
json_t *compare_json(const struct compared *a, const struct compared *b,
                     const struct metrics *metrics);
