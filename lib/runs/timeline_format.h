/* A time line as JSON, for exports, and packed, for the database; docs/storage.md gives both. Each
 * keeps about four digits of a column's highest value. Rounding keeps an amount's sum, and changes
 * nothing that was rounded before. */
#pragma once

#include "lib/runs/timeline.h"
#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

json_t *timeline_to_json(const struct timeline *timeline);
void timeline_pack(const struct timeline *timeline, struct buf *out);

/* Both skip columns that they do not know. For bad input they give NULL, with EINVAL's reason. */
struct timeline *timeline_from_json(const json_t *json, struct error *error);
struct timeline *timeline_unpack(const void *data, size_t size, struct error *error);
