#include "daemon/jobs/job_tags.h"

#include "lib/util/alloc.h"

/* Numbers and booleans become strings. */
static json_t *spell(const json_t *given)
{
    json_t *tags = json_object(), *value;
    const char *key;
    json_object_foreach ((json_t *)given, key, value) {
        AUTO_FREE char *spelt = json_dumps(value, JSON_ENCODE_ANY | JSON_STYLE);
        json_object_set_new(tags, key,
                            json_is_string(value) ? json_copy(value) : json_string(spelt));
    }
    return tags;
}

static json_t *tags_of(const struct run *run)
{
    json_t *tags = run->tags ? json_loads(run->tags, 0, NULL) : NULL;
    return tags ? tags : json_object();
}

static void set_tags(struct run *run, const json_t *tags)
{
    free(run->tags);
    run->tags = json_object_size(tags) ? json_dumps(tags, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
}

void job_tags_give(struct run *run, json_t *added, const json_t *given)
{
    AUTO_JSON json_t *tags = spell(given), *before = tags_of(run);
    const char *key;
    json_t *value;
    json_object_foreach (before, key, value) {
        if (json_object_get(tags, key))
            json_object_del(added, key);
        else if (json_object_get(added, key))
            json_object_set(tags, key, value);
    }
    set_tags(run, tags);
}

int job_tags_add(struct run *run, json_t **added, const json_t *given, bool admin,
                 struct error *error)
{
    AUTO_JSON json_t *changes = spell(given), *tags = tags_of(run);
    AUTO_JSON json_t *keys = *added ? json_copy(*added) : json_object();
    const char *key;
    json_t *value;
    json_object_foreach (changes, key, value) {
        bool fixed = json_object_get(tags, key) && !json_is_true(json_object_get(keys, key));
        if (fixed && !admin && run->scope == SCOPE_SYSTEM)
            return FAIL(error, EPERM, "the tag \"%.64s\" was set by an admin or the scheduler",
                        key);
        json_object_set(tags, key, value);
        json_object_set(keys, key, json_boolean(!admin));
        if (!json_string_length(value)) {
            json_object_del(tags, key);
            json_object_del(keys, key);
        }
    }
    if (json_object_size(tags) > JOB_TAG_LIMIT)
        return FAIL(error, EINVAL, "a job has at most %d tags", JOB_TAG_LIMIT);
    set_tags(run, tags);
    json_decref(*added);
    *added = TAKE(keys);
    return 0;
}
