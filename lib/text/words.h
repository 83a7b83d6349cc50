/* The client's words for an answer, put into the answer, so that the web page has the same. */
#pragma once

#include "lib/util/json.h"

/* Gives the member "words" to each object in `answer`, at any depth, that has "covered". */
void words_add(json_t *answer);
