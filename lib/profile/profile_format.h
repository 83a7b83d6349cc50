/* A profile in the database and in exports. Both keep its heaviest rows, to four or five digits. */
#pragma once

#include "lib/profile/profile.h"
#include "lib/util/buf.h"
#include "lib/util/json.h"

/* Appends a run's: at most about 16 kB, and half of that for most. */
void profile_pack(const struct profile *profile, struct buf *out);

/* The same with three times the room for names, for a sum of runs. */
void profile_pack_sum(const struct profile *profile, struct buf *out);

/* NULL, and a reason, if the data is damaged. */
struct profile *profile_unpack(const void *data, size_t size, struct error *error);

/* The member `profile` of an exported run. */
json_t *profile_to_json(const struct profile *profile);

/* Reads that, or an answer of GET /v1/jobs/ID/profile. NULL, and a reason, for bad input. */
struct profile *profile_from_json(const json_t *json, struct error *error);
