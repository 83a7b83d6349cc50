/* Event names as people spell them. Case does not matter, `-` is `_`, and `.` is `:`. */
#pragma once

#include "lib/util/error.h"

#define NAME_LIMIT 512

static inline char name_fold(char c)
{
    return c >= 'A' && c <= 'Z' ? (char)(c + 'a' - 'A') : c == '_' ? '-' : c == '.' ? ':' : c;
}

/* What follows `prefix` in `name`, or NULL. */
static inline const char *name_after(const char *name, const char *prefix)
{
    for (; *prefix; name++, prefix++)
        if (name_fold(*name) != name_fold(*prefix))
            return NULL;
    return name;
}

static inline bool name_equal(const char *a, const char *b)
{
    const char *rest = name_after(a, b);
    return rest && !*rest;
}

/* Owns its texts. A zeroed one is empty. */
struct texts {
    char **items;
    size_t count;
};
void texts_add(struct texts *texts, const char *text);
void texts_release(struct texts *texts);
#define AUTO_TEXTS __attribute__((cleanup(texts_release)))

/* Adds the names in a list, split at commas and white space outside `pmu/.../`. */
int names_split(const char *list, struct texts *names, struct error *error);

/* Keeps the names nearest to `wanted` among those offered. Start with {wanted}. */
struct nearest {
    const char *wanted;
    struct {
        char name[96];
        int distance;
    } best[3];
    size_t count;
};
void nearest_offer(struct nearest *nearest, const char *name);

/* Adds "; did you mean a, b or c?" to the error, where any was near. */
void nearest_suggest(const struct nearest *nearest, struct error *error);
