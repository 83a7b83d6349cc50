/* A small model file whose answers can be worked out by hand:
 *
 *     runtime = 0.01 misses + work / f / cores      10 s + 10 s in the typical run
 *     power   = 20 + 10 f^3 + misses / runtime      150 W
 */
#pragma once

#include "lib/model/what_if.h"
#include "lib/util/alloc.h"

/* Single quotes stand for double ones. */
static const char example_text[] =
    "{'version': 1, 'inputs': ["
    " {'name': 'work', 'role': 'cycles', 'least': 10, 'most': 100, 'typical': 80},"
    " {'name': 'ghz', 'role': 'frequency', 'least': 1, 'most': 2, 'typical': 2},"
    " {'name': 'time', 'role': 'duration', 'least': 5, 'most': 50, 'typical': 20},"
    " {'name': 'cores', 'role': 'cores', 'least': 1, 'most': 8, 'typical': 4},"
    " {'name': 'misses', 'role': 'counter', 'least': 500, 'most': 2000, 'typical': 1000},"
    " {'name': 'loads', 'role': 'counter', 'least': 1, 'most': 500, 'typical': 100},"
    " {'name': 'cpu/event=1,umask=2/', 'role': 'counter', 'least': 1, 'most': 99, 'typical': 50}],"
    " 'correlations': [{'a': 'misses', 'b': 'loads', 'rho': 0.9},"
    " {'a': 'cpu/event=1,umask=2/', 'b': 'misses', 'rho': 0.6}],"
    " 'cycles': {'target': 'work', 'kind': 'other', 'terms': [{'coefficient': 80}]},"
    " 'models': [{'target': 'time', 'kind': 'runtime', 'floor': 0, 'terms': ["
    "  {'coefficient': 0.01, 'input': 'misses', 'least': 500, 'most': 2000},"
    "  {'coefficient': 1, 'input': 'work', 'frequency_power': -1, 'cores_power': -1}]},"
    " {'target': 'watts', 'kind': 'power', 'terms': [{'coefficient': 20},"
    "  {'coefficient': 10, 'frequency_power': 3},"
    "  {'coefficient': 1, 'input': 'misses', 'per': 'time'}]}]}";

/* The example, with the first `old` replaced by `new`. */
static inline json_t *example_with(const char *old, const char *new)
{
    const char *at = strstr(example_text, old);
    AUTO_FREE char *text =
        xasprintf("%.*s%s%s", (int)(at - example_text), example_text, new, at + strlen(old));
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    return json_loads(text, 0, NULL);
}
