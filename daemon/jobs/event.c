#include "daemon/jobs/event.h"

#include "lib/accounting/cgroup_pattern.h"
#include "lib/accounting/job_environment.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"
#include "lib/util/timefmt.h"

enum kind { TEXT, INTEGER, CPUS, GPUS, TAGS, FLAG, CAUSE, AMOUNT, TIME };

#define FIELD(member, kind) #member, kind, offsetof(struct job_event, member)
/* It is checked, and stays in the body. */
#define FACT(name, kind) #name, kind, 0

static const struct field {
    const char *name;
    enum kind kind;
    size_t offset;
    int64_t least, most;
} fields[] = {
    {FIELD(uid, INTEGER), 0, UINT32_MAX - 1},
    {FIELD(user, TEXT), 0, JOB_ID_LIMIT},
    {FACT(name, TEXT), 0, JOB_TEXT_LIMIT},
    {FACT(account, TEXT), 0, JOB_ID_LIMIT},
    {FACT(partition, TEXT), 0, JOB_ID_LIMIT},
    {FACT(qos, TEXT), 0, JOB_ID_LIMIT},
    {FACT(cluster, TEXT), 0, JOB_ID_LIMIT},
    {FACT(array_job_id, TEXT), 0, JOB_ID_LIMIT},
    {FACT(array_task_id, INTEGER), 0, INT32_MAX},
    {FACT(het_job_id, TEXT), 0, JOB_ID_LIMIT},
    {FACT(het_job_offset, INTEGER), 0, INT32_MAX},
    {FACT(memory_limit_bytes, AMOUNT), 1, (int64_t)1 << 53},
    {FACT(time_limit_s, AMOUNT), 1, INT32_MAX},
    {FACT(deadline, TIME)},
    {FIELD(app, TEXT), 0, JOB_ID_LIMIT},
    {FIELD(cpus, CPUS)},
    {FIELD(cpu_count, INTEGER), 1, CPU_LIMIT},
    {FIELD(gpus, GPUS)},
    {FIELD(cgroup, TEXT), 0, 4095},
    {FIELD(pid, INTEGER), 0, INT32_MAX},
    {FIELD(alias, TEXT), 0, JOB_ID_LIMIT},
    {FIELD(ranks, INTEGER), 1, INT32_MAX},
    {FIELD(threads, INTEGER), 1, INT32_MAX},
    {FIELD(nodes, INTEGER), 1, INT32_MAX},
    {FIELD(tags, TAGS)},
    {FIELD(pause, FLAG)},
    {FIELD(sample_fast, FLAG)},
    {FIELD(from_scheduler, FLAG)},
    {FIELD(claimed, FLAG)},
    {FIELD(exit_code, INTEGER), 0, INT32_MAX},
    {FIELD(killed, FLAG)},
    {FIELD(outcome, CAUSE)},
    {FIELD(kill_cause, CAUSE)},
    {FIELD(no_step_failed, FLAG)},
    {FIELD(unsignalled, FLAG)},
    {FIELD(oom_kills, INTEGER), 0, INT32_MAX},
    {FIELD(read_bytes, INTEGER), 0, (int64_t)1 << 60},
    {FIELD(write_bytes, INTEGER), 0, (int64_t)1 << 60},
    {FIELD(restarts, INTEGER), 0, INT32_MAX},
};

static int check_text(const json_t *value, size_t limit, struct error *error)
{
    const char *text = json_string_value(value);
    if (!text || strlen(text) != json_string_length(value))
        return FAIL(error, EINVAL, "must be a string");
    if (strlen(text) > limit)
        return FAIL(error, EINVAL, "is longer than the limit of %zu bytes", limit);
    return 0;
}

static int check_tags(const json_t *tags, struct error *error)
{
    const char *key;
    json_t *value;
    if (!json_is_object(tags) || json_object_size(tags) > JOB_TAG_LIMIT)
        return FAIL(error, EINVAL,
                    "must be an object of at most %d strings, such as {\"size\": \"1\"}",
                    JOB_TAG_LIMIT);
    json_object_foreach ((json_t *)tags, key, value) {
        bool scalar = json_is_number(value) || json_is_boolean(value);
        if (strlen(key) > JOB_ID_LIMIT || (!scalar && check_text(value, JOB_ID_LIMIT, NULL) < 0))
            return FAIL(error, EINVAL, "has \"%.64s\", which is not a string of at most %d bytes",
                        key, JOB_ID_LIMIT);
    }
    return 0;
}

static int set_cpus(struct job_event *event, const json_t *value, struct error *error)
{
    char number[24];
    snprintf(number, sizeof(number), "%lld", (long long)json_integer_value(value));
    const char *list = json_is_integer(value) ? number : json_string_value(value);
    if (!list)
        return FAIL(error, EINVAL, "must be a string such as \"0-3,8\"");
    if (cpus_parse(list, &event->cpus, error) < 0)
        return FAIL(error, EINVAL, "is wrong: %s", error->text);
    event->has_cpus = true;
    return cpus_count(&event->cpus) ? 0 : FAIL(error, EINVAL, "names no CPU");
}

static int set_cause(enum run_outcome *cause, const json_t *value, struct error *error)
{
    for (*cause = OUTCOME_OUT_OF_MEMORY; *cause <= OUTCOME_KILLED; ++*cause)
        if (streq(run_outcome_names[*cause], json_string_value(value)))
            return 0;
    return FAIL(error, EINVAL, "must be timeout, cancelled, requeued, out_of_memory or killed");
}

static int set_field(struct job_event *event, const struct field *field, const json_t *value,
                     struct error *error)
{
    union {
        const char *text;
        int64_t number;
    } unkept;
    void *slot = field->offset ? (char *)event + field->offset : (void *)&unkept;
    int64_t number = json_integer_value(value);
    switch (field->kind) {
    case TEXT:
        *(const char **)slot = json_string_length(value) ? json_string_value(value) : NULL;
        return check_text(value, field->most, error);
    case INTEGER:
        if (!json_is_integer(value) || number < field->least || number > field->most)
            return FAIL(error, EINVAL, "must be a whole number from %lld to %lld",
                        (long long)field->least, (long long)field->most);
        *(int64_t *)slot = number;
        return 0;
    case AMOUNT:
        if (json_number_value(value) >= (double)field->least &&
            json_number_value(value) <= (double)field->most)
            return 0;
        return FAIL(error, EINVAL, "must be a number from %lld to %lld", (long long)field->least,
                    (long long)field->most);
    case TIME:
        if (json_is_string(value) && time_parse(json_string_value(value), 0, &number, NULL) == 0)
            return 0;
        return FAIL(error, EINVAL, "must be a time such as \"2027-01-04T19:00:00Z\"");
    case CAUSE:
        return set_cause(slot, value, error);
    case CPUS:
        return set_cpus(event, value, error);
    case GPUS:
        event->gpus = json_string_value(value);
        if (gpu_list_parse(event->gpus, &(uint64_t){0}))
            return 0;
        return FAIL(error, EINVAL, "must be a string such as \"0,2\", of numbers below %d",
                    GPU_LIST_LIMIT);
    case TAGS:
        event->tags = value;
        return check_tags(value, error);
    case FLAG:
        *(bool *)slot = json_is_true(value);
        return json_is_boolean(value) ? 0 : FAIL(error, EINVAL, "must be true or false");
    }
    abort();
}

static int refuse_field(const char *name, struct error *error)
{
    AUTO_BUF struct buf known = {0};
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        buf_printf(&known, "%s%s", i ? ", " : "", fields[i].name);
    return FAIL(error, EINVAL, "unknown field \"%.64s\"; the fields are %s", name, known.data);
}

static int check_pair(const json_t *body, const char *id, const char *index, struct error *error)
{
    if ((json_string_length(json_object_get(body, id)) > 0) !=
        json_is_integer(json_object_get(body, index)))
        return FAIL(error, EINVAL, "the fields \"%s\" and \"%s\" go together", id, index);
    return 0;
}

int job_event_parse(const char *id, enum job_action action, const json_t *body,
                    struct job_event *event, struct error *error)
{
    *event =
        (struct job_event){action, id, 0, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, .body = body};
    if (id ? !*id || strlen(id) > JOB_ID_LIMIT || !text_is_utf8(id) : action != JOB_TAG)
        return FAIL(error, EINVAL, "a job id is 1 to %d bytes of UTF-8", JOB_ID_LIMIT);
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)body, name, value) {
        const struct field *field = fields;
        while (field < fields + ARRAY_LEN(fields) && !streq(field->name, name))
            field++;
        if (field == fields + ARRAY_LEN(fields))
            return refuse_field(name, error);
        if (!json_is_null(value) && set_field(event, field, value, error) < 0)
            return FAIL(error, EINVAL, "the field \"%s\" %s", name, error->text);
    }
    if (action == JOB_TAG && (!event->tags || json_object_size(body) != 1))
        return FAIL(error, EINVAL, "the body must be such as {\"tags\": {\"build\": \"O3\"}}");
    const char *late = event->killed             ? "killed"
                       : event->exit_code >= 0   ? "exit_code"
                       : event->outcome          ? "outcome"
                       : event->kill_cause       ? "kill_cause"
                       : event->no_step_failed   ? "no_step_failed"
                       : event->unsignalled      ? "unsignalled"
                       : event->oom_kills >= 0   ? "oom_kills"
                       : event->read_bytes >= 0  ? "read_bytes"
                       : event->write_bytes >= 0 ? "write_bytes"
                                                 : NULL;
    if (action != JOB_END && late)
        return FAIL(error, EINVAL, "the field \"%s\" belongs to a job's end", late);
    if (check_pair(body, "array_job_id", "array_task_id", error) < 0 ||
        check_pair(body, "het_job_id", "het_job_offset", error) < 0)
        return -EINVAL;
    if (event->cgroup && event->cgroup[0] != '/')
        return FAIL(error, EINVAL, "the field \"cgroup\" must be a folder's absolute path");
    return 0;
}

int job_event_parse_spooled(const json_t *record, struct job_event *event, struct error *error)
{
    const char *kind, *id;
    json_int_t time_us;
    json_t *body = NULL;
    if (json_unpack((json_t *)record, "{s:s, s:s, s:I, s?o}", "event", &kind, "id", &id, "time_us",
                    &time_us, "body", &body) < 0 ||
        !(streq(kind, "start") || streq(kind, "end")) || time_us <= 0 || time_us > INT64_MAX / 2000)
        return FAIL(error, EINVAL, "it is not a job's start or end");
    int result = job_event_parse(id, streq(kind, "end") ? JOB_END : JOB_START, body, event, error);
    event->time_us = time_us;
    return result;
}

bool job_event_has_names(const struct job_event *event)
{
    for (const struct field *field = fields; field < fields + ARRAY_LEN(fields); field++)
        if (!field->offset && json_string_length(json_object_get(event->body, field->name)))
            return true;
    return false;
}
