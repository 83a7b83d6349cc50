/* What kind of code a sample fell in, by patterns of libraries and functions. The shipped patterns
 * are in config/profile-categories.csv. */
#pragma once

#include "lib/util/error.h"

/* Stored profiles hold these numbers. */
enum category {
    CATEGORY_APPLICATION, /* whatever no pattern matches */
    CATEGORY_MPI,
    CATEGORY_THREADING,
    CATEGORY_MATH,
    CATEGORY_INTERPRETER,
    CATEGORY_SYSTEM,
    CATEGORY_KERNEL,
    CATEGORY_COUNT,
};
extern const char *const category_names[CATEGORY_COUNT];

/* The category of that name, or -1. */
int category_find(const char *name);

struct categories;

/* The shipped patterns. */
struct categories *categories_new(void);

/* Puts the patterns of a site's file before those that are there. Fails with -EINVAL, naming `file`
 * and the line, and then adds none. */
int categories_extend(struct categories *categories, const char *file, const char *data,
                      size_t size, struct error *error);

/* The category of code in user space. `module` is a file's base name; either may be NULL. It tries
 * the patterns in turn, which takes a microsecond or two. Any thread may call it. */
enum category categories_match(const struct categories *categories, const char *module,
                               const char *function);

void categories_free(struct categories *categories);
DEFINE_AUTO(struct categories *, categories_free)
