/* The cursor of a list of runs has a run's key, which orders those that started together. A site's
 * keys count everyone's runs, so an ordinary user gets the run's place among their own of that
 * start. */
#pragma once

#include "daemon/api/view.h"

/* Rewrites the answer's "next" and "previous" in the caller's form. */
int cursors_conceal(struct view *view, json_t *answer, struct error *error);

/* Turns the second number of the caller's cursor back into a key. */
int cursor_reveal(struct view *view, int64_t start_us, int64_t *key, struct error *error);
