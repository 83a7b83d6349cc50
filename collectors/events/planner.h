/* From the names that a user asked for to a plan. Nothing is opened here: whether the machine has
 * an event is learnt by trying. */
#pragma once

#include "collectors/events/catalog.h"
#include "collectors/events/plan.h"

/* Fails, naming it and the nearest names, on a name that is no event, preset or group at all. */
int event_plan_build(const char *list, const struct event_options *options,
                     struct event_plan **plan, struct error *error);
