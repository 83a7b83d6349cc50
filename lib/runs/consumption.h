/* What runs were given and used in a period, summed by account, partition, user, application or
 * node: the rows of /v1/report. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/buf.h"
#include "lib/util/json.h"
#include "lib/util/period.h"

/* The numbers of these two enumerations are part of the database's format. */
enum grouping { BY_ACCOUNT, BY_PARTITION, BY_USER, BY_APP, BY_NODE, GROUPING_COUNT };
extern const char *const grouping_names[GROUPING_COUNT];

enum resource { GIVEN_CORE_S, USED_CORE_S, GPU_S, ENERGY_J, RESOURCE_COUNT };

/* Whole numbers, so that taking a run out of a sum leaves exactly what the others put in. */
__extension__ typedef __int128 exact_sum;

struct consumption {
    /* These count in full in each period that a run touches. */
    exact_sum runs, lacking_nodes, over_limits, runs_without[RESOURCE_COUNT];
    /* These are in billionths of their unit, and are spread evenly over the run. `uncovered` is the
     * runtime that a resource's total leaves out. */
    exact_sum runtime, amounts[RESOURCE_COUNT], uncovered[RESOURCE_COUNT];
};

/* One run. The keys point into the run, or at `uid_text`; "" is for a run without that key. */
struct run_consumption {
    struct period span; /* never empty */
    struct consumption whole;
    const char *keys[GROUPING_COUNT];
    char uid_text[24]; /* stands for a user whose name is not known */
};
void run_consumption(const struct run *run, struct run_consumption *result);

/* `sign` is 1 or -1. */
void consumption_add(struct consumption *sum, const struct consumption *more, int sign);

/* The part inside `period` of what was consumed over `span`; nothing if they do not overlap. */
struct consumption consumption_within(const struct consumption *whole, struct period span,
                                      struct period period);

/* The stored form: for each member, the number of its bytes, and those with the highest first. */
void consumption_encode(const struct consumption *consumption, struct buf *out);
bool consumption_decode(const unsigned char *data, size_t size, struct consumption *consumption);

/* A period's sums, by key. */
struct consumption_tally;
struct consumption_tally *consumption_tally_new(void);
void consumption_tally_free(struct consumption_tally *tally);
DEFINE_AUTO(struct consumption_tally *, consumption_tally_free)
#define AUTO_CONSUMPTION_TALLY AUTO(consumption_tally_free)

/* The key's sum, which is made if need be. The pointer lasts until the next is made. */
struct consumption *consumption_tally_at(struct consumption_tally *tally, const char *key);

/* Each key in turn, from index 0; NULL after the last. */
const char *consumption_tally_key(const struct consumption_tally *tally, size_t index);

/* Moves what the first key has to the second. */
void consumption_tally_rename(struct consumption_tally *tally, const char *from, const char *to);

/* {total, rows_left_out, rows}, with the most core-hours first. Each has the same figures
 * from `before`, which may be NULL, as "previous". `co2_g_per_kwh` may be NAN. */
json_t *consumption_to_json(const struct consumption_tally *tally,
                            const struct consumption_tally *before, double co2_g_per_kwh,
                            size_t limit);
