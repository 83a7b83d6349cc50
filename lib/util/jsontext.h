/* JSON values as compact text, for where there is much of it. Jansson's own walk formats and hashes
 * every value's address to find loops, and takes several times as long. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/json.h"

/* Appends any value, with reals to the 15 digits of JSON_STYLE. */
void jsontext_add(struct buf *out, const json_t *value);

/* The same, with reals that read back unchanged. */
void jsontext_add_exact(struct buf *out, const json_t *value);

/* An object that is being made: in `object`, or, which is quicker, at the end of `text`, where the
 * caller puts the braces. */
struct members {
    json_t *object;
    struct buf *text;
    bool exact;           /* as jsontext_add_exact() */
    const json_t *wanted; /* an object with the only names to be kept; or NULL */
};

static inline bool members_want(const struct members *members, const char *name)
{
    return !members->wanted || json_object_get(members->wanted, name);
}

/* Takes the value. The name is valid UTF-8, and has not been put before. */
void members_put(const struct members *members, const char *name, json_t *value);

/* Puts each member of the object, and takes it. */
void members_put_all(const struct members *members, json_t *object);
