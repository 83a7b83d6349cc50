/* The self-test's result, for a bug report: it names no host, user or job. */
#pragma once

#include "cli/selftest/node.h"

/* {passed, machine, checks}; a new reference. */
json_t *result_new(const struct tested_node *node, json_t *checks);

/* The same for people, on standard output. */
void result_print(const json_t *result);
