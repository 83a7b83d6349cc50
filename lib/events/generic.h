/* The events that the kernel names on every CPU, spelt as perf spells them. */
#pragma once

#include "lib/events/names.h"

struct generic_event {
    uint32_t type;
    uint64_t config;
    const char *description;
};

/* A hardware, software or cache event, or a raw code such as r01c2; without modifiers. */
bool generic_find(const char *name, struct generic_event *event);

/* Adds the usual name of each. */
void generic_list(struct texts *names);
