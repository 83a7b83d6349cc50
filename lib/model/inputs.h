/* What an input's name says about its place in a what-if. Any of an event's spellings will do. */
#pragma once

#include "lib/model/model.h"

/* Whether the two names are spellings of one event, as instructions and papi_tot_ins are. */
bool input_names_match(const char *a, const char *b);

/* Instructions, which stand for the amount of work. */
bool input_is_work(const struct model_input *input);

/* An event that counts time itself, such as ref-cycles or task-clock. */
bool input_is_clock(const char *name);

/* Cycles spent in some state, such as stalled-cycles-backend: a part of all cycles. */
bool input_is_part_of_cycles(const struct model_input *input);

/* A count that is a result of the time that the work takes, and not its cause: cycles, their parts,
 * clocks, and the scheduler's events. */
bool input_follows_time(const struct model_input *input);
