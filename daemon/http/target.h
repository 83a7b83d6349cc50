/* The target of a request, such as /v1/jobs/a%2Fb?run=2, taken apart. No I/O. */
#pragma once

#include "lib/util/error.h"

#define TARGET_LIMIT 4096 /* bytes */
#define TARGET_PARTS 32   /* path components; and parameters */

struct parameter {
    const char *name, *value;
};

/* Every text is decoded, and is valid UTF-8. A zeroed one is empty. */
struct target {
    const char *components[TARGET_PARTS]; /* "/" has one, which is empty */
    size_t n_components;
    struct parameter parameters[TARGET_PARTS];
    size_t n_parameters;
    char *storage;
};

/* Splits first and decodes after, so that %2F is part of a name. Fails with -ENAMETOOLONG or
 * -EINVAL. Release the target in either case. */
int target_parse(const char *text, struct target *target, struct error *error);
void target_release(struct target *target);

/* Whether the path fits a pattern such as a route's; *name is then what stood for its star. */
bool target_matches(const struct target *target, const char *pattern, const char **name);

/* The parameter's value, or NULL. */
const char *target_parameter(const struct target *target, const char *name);
