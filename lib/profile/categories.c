#include "lib/profile/categories.h"

#include <fnmatch.h>

#include "lib/events/text_lines.h"
#include "lib/util/alloc.h"
#include "lib/util/embedded.h"

#define PATTERN_LIMIT 4096

extern const struct embedded builtin_categories[];

const char *const category_names[CATEGORY_COUNT] = {"application", "mpi",    "threading", "math",
                                                    "interpreter", "system", "kernel"};

struct pattern {
    enum category category;
    bool of_function;
    char *text;
};

struct categories {
    struct pattern *patterns;
    size_t count;
};

int category_find(const char *name)
{
    for (int category = 0; category < CATEGORY_COUNT; category++)
        if (streq(category_names[category], name))
            return category;
    return -1;
}

static int add_line(struct categories *categories, char *line, struct error *error)
{
    char *fields[FIELD_LIMIT];
    int count = fields_split(line, fields);
    if (count < 3)
        return FAIL(error, EINVAL, "give a category, library or function, and 1 to %d patterns",
                    FIELD_LIMIT - 2);
    int category = category_find(fields[0]);
    if (category < 0 || category == CATEGORY_KERNEL)
        return FAIL(error, EINVAL,
                    "\"%.40s\" is not application, mpi, threading, math, interpreter or system",
                    fields[0]);
    bool of_function = streq(fields[1], "function");
    if (!of_function && !streq(fields[1], "library"))
        return FAIL(error, EINVAL, "\"%.40s\" is neither library nor function", fields[1]);
    if (categories->count + (size_t)count - 2 > PATTERN_LIMIT)
        return FAIL(error, EINVAL, "there are more than %d patterns", PATTERN_LIMIT);
    for (int i = 2; i < count; i++)
        *APPEND(categories->patterns, categories->count) =
            (struct pattern){category, of_function, xstrdup(fields[i])};
    return 0;
}

int categories_extend(struct categories *categories, const char *file, const char *data,
                      size_t size, struct error *error)
{
    AUTO(categories_free) struct categories *added = xcalloc(1, sizeof(*added));
    AUTO_LINES struct lines lines = {0};
    if (lines_open(&lines, file, data, size, error) < 0)
        return -EINVAL;
    struct error cause;
    for (char *line; (line = lines_next(&lines));)
        if (add_line(added, line, &cause) < 0)
            return FAIL(error, EINVAL, "%s, line %d: %s", file, lines.number, cause.text);
    for (size_t i = 0; i < categories->count; i++)
        *APPEND(added->patterns, added->count) = categories->patterns[i];
    free(categories->patterns);
    *categories = *added;
    *added = (struct categories){0};
    return 0;
}

struct categories *categories_new(void)
{
    struct categories *categories = xcalloc(1, sizeof(*categories));
    const struct embedded *file = builtin_categories;
    if (categories_extend(categories, file->name, file->data, file->size, NULL) < 0)
        abort();
    return categories;
}

/* Nearly every pattern fails in its first few letters, which fnmatch() is slow to find out. */
static bool matches(const char *pattern, const char *text)
{
    while (*pattern && *pattern == *text && !strchr("*?[\\", *pattern)) {
        pattern++;
        text++;
    }
    if (*pattern != '*' && *pattern != '?' && *pattern != '[' && *pattern != '\\')
        return *pattern == *text;
    return fnmatch(pattern, text, 0) == 0;
}

enum category categories_match(const struct categories *categories, const char *module,
                               const char *function)
{
    for (size_t i = 0; i < categories->count; i++) {
        const struct pattern *pattern = &categories->patterns[i];
        const char *text = pattern->of_function ? function : module;
        if (text && matches(pattern->text, text))
            return pattern->category;
    }
    return CATEGORY_APPLICATION;
}

void categories_free(struct categories *categories)
{
    for (size_t i = 0; categories && i < categories->count; i++)
        free(categories->patterns[i].text);
    if (categories)
        free(categories->patterns);
    free(categories);
}
