#include "daemon/http/target.h"

#include <ctype.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"

static int decode(char *text, bool in_query, struct error *error)
{
    const char *place = in_query ? "query" : "path";
    char *out = text;
    for (const char *in = text; *in; in++) {
        if (*in != '%') {
            *out++ = in_query && *in == '+' ? ' ' : *in;
            continue;
        }
        if (!isxdigit((unsigned char)in[1]) || !isxdigit((unsigned char)in[2]))
            return FAIL(error, EINVAL,
                        "the %s has a %% without two hex digits after it; write %%25 for a "
                        "percent sign",
                        place);
        char byte = (char)strtol((char[]){in[1], in[2], '\0'}, NULL, 16);
        if (!byte)
            return FAIL(error, EINVAL, "the %s holds a NUL (%%00), which no text may", place);
        *out++ = byte;
        in += 2;
    }
    *out = '\0';
    return text_is_utf8(text) ? 0 : FAIL(error, EINVAL, "the %s is not valid UTF-8", place);
}

static int parse_path(char *path, struct target *target, struct error *error)
{
    for (char *component; (component = strsep(&path, "/"));) {
        if (target->n_components == TARGET_PARTS)
            return FAIL(error, EINVAL, "the path has more than %d components", TARGET_PARTS);
        int result = decode(component, false, error);
        if (result < 0)
            return result;
        target->components[target->n_components++] = component;
    }
    return 0;
}

static int parse_query(char *query, struct target *target, struct error *error)
{
    for (char *value; (value = strsep(&query, "&"));) {
        if (!*value)
            continue;
        if (target->n_parameters == TARGET_PARTS)
            return FAIL(error, EINVAL, "the query has more than %d parameters", TARGET_PARTS);
        char *name = strsep(&value, "=");
        int result = decode(name, true, error);
        if (result == 0 && value)
            result = decode(value, true, error);
        if (result < 0)
            return result;
        if (target_parameter(target, name))
            return FAIL(error, EINVAL, "the parameter \"%.100s\" is given twice", name);
        target->parameters[target->n_parameters++] = (struct parameter){name, value ? value : ""};
    }
    return 0;
}

int target_parse(const char *text, struct target *target, struct error *error)
{
    *target = (struct target){0};
    if (strlen(text) > TARGET_LIMIT)
        return FAIL(error, ENAMETOOLONG, "the URL is longer than %d bytes", TARGET_LIMIT);
    if (*text != '/')
        return FAIL(error, EINVAL, "the request's path must start with /");
    target->storage = xstrdup(text + 1);
    char *query = target->storage;
    int result = parse_path(strsep(&query, "?"), target, error);
    return result < 0 ? result : parse_query(query, target, error);
}

void target_release(struct target *target)
{
    free(target->storage);
    *target = (struct target){0};
}

bool target_matches(const struct target *target, const char *pattern, const char **name)
{
    const char *starred = NULL;
    for (size_t i = 0; i < target->n_components; i++) {
        if (*pattern++ != '/')
            return false;
        const char *component = target->components[i];
        size_t length = strcspn(pattern, "/");
        if (*pattern == '*' && *component)
            starred = component;
        else if (strncmp(component, pattern, length) != 0 || component[length])
            return false;
        pattern += length;
    }
    if (*pattern)
        return false;
    *name = starred;
    return true;
}

const char *target_parameter(const struct target *target, const char *name)
{
    for (size_t i = 0; i < target->n_parameters; i++)
        if (streq(target->parameters[i].name, name))
            return target->parameters[i].value;
    return NULL;
}
