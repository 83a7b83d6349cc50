/* What a change would do to runtime, power and energy.
 *
 * A question is text under these keys, which are both the flags of `coretally model what-if` and
 * the query parameters of GET /v1/apps/NAME/model:
 *
 *   change     cache-misses=-20,page-faults=5   counters to change, in percent; the work stays
 *   frequency  1.8 or 1800MHz                   the frequency to run at; GHz by default
 *   cores      16                               the number of cores to run on
 *   slowdown   5                                advise the frequency with the least energy that is
 *                                               at most this many percent slower
 *   from       cores=4,instructions=2e12        inputs of the starting point; the rest are those of
 *                                               a typical training run
 */
#pragma once

#include "lib/model/model.h"

enum what_if_key {
    WHAT_IF_CHANGE,
    WHAT_IF_FREQUENCY,
    WHAT_IF_CORES,
    WHAT_IF_SLOWDOWN,
    WHAT_IF_FROM,
    WHAT_IF_KEY_COUNT
};
extern const char *const what_if_keys[WHAT_IF_KEY_COUNT];

/* `text` holds what was given for each key, or NULL. -EINVAL, with the cause, for a question
 * that is malformed or that these models cannot answer. The answer is a new reference:
 *
 *   {"runtime_s": EFFECT, "power_w": EFFECT, "energy_j": EFFECT,   of the widest power model
 *    "targets": [{"target", "kind", "before", "after", "change_percent", "energy_j": EFFECT}],
 *    "inputs": [{"name", "before", "after", "change_percent", "cause"}],   those that changed
 *    "advice": {"frequency_ghz", "slowdown_percent", "energy_saving_percent"},
 *    "outside_range": false, "warnings": ["..."]}
 *
 * EFFECT is {"before", "after", "change_percent", "margin_percent", "reason"}, or null where no
 * model gives it; each target has these members too. Where the training runs do not determine the
 * effect, it has only "before" and "reason". "advice" is null unless `slowdown` was given. The
 * route adds this to the stored document as "what_if". */
int model_what_if(const struct model_set *set, const char *const text[WHAT_IF_KEY_COUNT],
                  json_t **answer, struct error *error);
