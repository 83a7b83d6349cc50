#include "cli/commands/fields.h"

#include <inttypes.h>

#include "lib/util/alloc.h"
#include "lib/util/cpus.h"
#include "lib/util/text.h"

#define NAME_LIMIT 255

static const struct integer_field {
    const char *key;
    int64_t least, most;
} integer_fields[] = {
    {"uid", 0, UINT32_MAX - 1},  {"pid", 1, INT32_MAX},   {"ranks", 1, INT32_MAX},
    {"threads", 1, INT32_MAX},   {"nodes", 1, INT32_MAX}, {"exit_code", 0, INT32_MAX},
    {"cpu_count", 1, CPU_LIMIT},
};

static int set_integer(json_t *body, const struct integer_field *field, const char *text,
                       struct error *error)
{
    int64_t value;
    if (!text_to_int(text, field->least, field->most, &value))
        return FAIL(error, EINVAL,
                    "takes a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"",
                    field->least, field->most, text);
    return json_object_set_new(body, field->key, json_integer(value));
}

static int add_tag(json_t *body, const char *text, struct error *error)
{
    const char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return FAIL(error, EINVAL, "takes KEY=VALUE, not \"%s\"", text);
    if (!json_object_get(body, "tags"))
        json_object_set_new(body, "tags", json_object());
    AUTO_FREE char *key = text_repair_utf8(xstrndup(text, (size_t)(equals - text)));
    return json_object_set_new(json_object_get(body, "tags"), key, json_text(equals + 1));
}

static json_t *cut_name(const char *text)
{
    size_t length = strnlen(text, NAME_LIMIT);
    while (length && ((unsigned char)text[length] & 0xc0) == 0x80)
        length--;
    AUTO_FREE char *name = xstrndup(text, length ? length : strnlen(text, NAME_LIMIT));
    return json_text(name);
}

int fields_set(json_t *body, const char *key, const char *text, struct error *error)
{
    if (!text || !*text)
        return 0;
    for (size_t i = 0; i < ARRAY_LEN(integer_fields); i++)
        if (streq(key, integer_fields[i].key))
            return set_integer(body, &integer_fields[i], text, error);
    if (streq(key, "tag"))
        return add_tag(body, text, error);
    struct cpus cpus;
    if (streq(key, "cpus") && cpus_parse(text, &cpus, NULL) < 0)
        return FAIL(error, EINVAL, "takes a list of CPUs such as 0-3,8, not \"%s\"", text);
    bool is_name = !streq(key, "cpus") && !streq(key, "cgroup");
    return json_object_set_new(body, key, is_name ? cut_name(text) : json_text(text));
}
