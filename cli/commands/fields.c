#include "cli/commands/fields.h"

#include <inttypes.h>

#include "lib/util/alloc.h"
#include "lib/util/cpus.h"
#include "lib/util/text.h"
#include "lib/util/timefmt.h"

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

/* Takes 1-12:00:00 and 36:00:00, as schedulers write them, and what duration_parse() does. */
static int set_time_limit(json_t *body, const char *text, struct error *error)
{
    int64_t duration_ns = 0, part;
    AUTO_FREE char *copy = xstrdup(text);
    const int64_t units_s[] = {1, 60, 3600, 86400};
    char *cut = strchr(copy, ':') ? copy + strlen(copy) : NULL;
    bool good = cut || duration_parse(text, &duration_ns, NULL) == 0;
    for (size_t i = 0; good && cut; i++) {
        cut = strrchr(copy, i == 2 ? '-' : ':');
        good = i < ARRAY_LEN(units_s) && text_to_int(cut ? cut + 1 : copy, 0, 99999, &part);
        duration_ns += good ? part * units_s[i] * NS_PER_S : 0;
        if (cut)
            *cut = '\0';
    }
    if (!good || duration_ns < NS_PER_S || duration_ns / NS_PER_S > INT32_MAX)
        return FAIL(error, EINVAL, "takes a time such as 90m or 1:30:00, not \"%s\"", text);
    return json_object_set_new(body, "time_limit_s", json_integer(duration_ns / NS_PER_S));
}

static int set_memory_limit(json_t *body, const char *text, struct error *error)
{
    int64_t bytes;
    if (size_parse(text, &bytes, NULL) < 0 || bytes <= 0)
        return FAIL(error, EINVAL, "takes a size such as 500M, not \"%s\"", text);
    return json_object_set_new(body, "memory_limit_bytes", json_integer(bytes));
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
    if (streq(key, "time-limit"))
        return set_time_limit(body, text, error);
    if (streq(key, "memory-limit"))
        return set_memory_limit(body, text, error);
    struct cpus cpus;
    if (streq(key, "cpus") && cpus_parse(text, &cpus, NULL) < 0)
        return FAIL(error, EINVAL, "takes a list of CPUs such as 0-3,8, not \"%s\"", text);
    bool is_name = !streq(key, "cpus") && !streq(key, "cgroup");
    return json_object_set_new(body, key, is_name ? json_name(text) : json_text(text));
}
