/* Models, predictions and what-if answers for people, on standard output. */
#pragma once

#include "cli/model/input_table.h"

/* `formulas` adds every term. */
void show_models(const json_t *document, bool formulas);
void show_predictions(const json_t *answer, const struct input_table *input);
void show_what_if(const json_t *answer);

/* Each sentence of a list, which may be NULL, after `lead`. */
void show_notes(FILE *out, const json_t *notes, const char *lead);
