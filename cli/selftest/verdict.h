/* The self-test's checks, as the JSON array that it prints. */
#pragma once

#include "lib/util/json.h"

enum verdict { VERDICT_PASS, VERDICT_CANNOT_CHECK, VERDICT_FAIL };
extern const char *const verdict_names[];

struct comparison {
    const char *unit; /* "s", "W", "J", "bytes", or NULL for a number */
    double measured;
    double least, most; /* `most` may be INFINITY */
    /* How much further, below and above, something that is no fault could take the figure. */
    double doubt_below, doubt_above;
    const char *doubt; /* what that is */
};

/* Adds to the doubt. The first cause that adds any is the one that is named. */
void comparison_doubt(struct comparison *comparison, double below, double above, const char *cause);

enum verdict comparison_verdict(const struct comparison *comparison);

/* By verdict, and then by how far from the middle of its range. */
bool comparison_is_worse(const struct comparison *a, const struct comparison *b);

/* `truth` says where the expected figure comes from. */
void checks_compare(json_t *checks, const char *name, const struct comparison *comparison,
                    const char *truth, ...) PRINTF(4, 5);

/* A check that has no figures. `remedy` may be NULL. */
void checks_add(json_t *checks, const char *name, enum verdict verdict, const char *reason,
                const char *remedy);

size_t checks_count(const json_t *checks, enum verdict verdict);
