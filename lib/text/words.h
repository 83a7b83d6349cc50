/* The client's words for an answer, put into the answer, so that the web page has the same. */
#pragma once

#include "lib/util/json.h"

/* Gives the member "words" to each run, task, set of sums and comparison in `answer`. */
void words_add(json_t *answer);
