/* JSON values as compact text, for where there is much of it. Jansson's own walk formats and hashes
 * every value's address to find loops, and takes several times as long. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/json.h"

/* Appends any value, with reals to the 15 digits of JSON_STYLE. */
void jsontext_add(struct buf *out, const json_t *value);

/* The same, with reals that read back unchanged. */
void jsontext_add_exact(struct buf *out, const json_t *value);

/* For people: a member or item on each line, by Jansson's own walk. */
void jsontext_add_indented(struct buf *out, const json_t *value);
