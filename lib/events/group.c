#include "lib/events/group.h"

#include "lib/events/text_lines.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

void event_group_release(struct event_group *group)
{
    for (size_t i = 0; i < group->n_events; i++)
        free(group->events[i].name);
    for (size_t i = 0; i < group->n_metrics; i++) {
        free(group->metrics[i].name);
        formula_release(&group->metrics[i].formula);
    }
    free(group->events);
    free(group->metrics);
    free(group->file);
    free(group->description);
    *group = (struct event_group){0};
}

static int read_events(struct event_group *group, const char *list, int line, struct error *error)
{
    AUTO_TEXTS struct texts names = {0};
    int result = names_split(list, &names, error);
    for (size_t i = 0; i < names.count; i++)
        *APPEND(group->events, group->n_events) = (struct group_event){TAKE(names.items[i]), line};
    return result;
}

static int read_metric(struct event_group *group, const char *name, const char *formula, int line,
                       struct error *error)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    if (name[length] || length > 64)
        return FAIL(error, EINVAL, "a metric's name is up to 64 letters, digits and _");
    struct group_metric *metric = APPEND(group->metrics, group->n_metrics);
    *metric = (struct group_metric){xstrdup(name), .line = line};
    return formula_parse_infix(formula, &metric->formula, error);
}

static char *unquoted(char *value)
{
    size_t length = strlen(value = text_trim(value));
    if (length < 2 || !strchr("\"'", *value) || strchr(value + 1, *value) != value + length - 1)
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static int read_line(struct event_group *group, char *line, int number, struct error *error)
{
    char *value = strsep(&line, "#"), *key = text_trim(strsep(&value, "="));
    const char *metric = name_after(key, "metric");
    value = value ? unquoted(value) : NULL;
    if (value && name_equal(key, "description")) {
        replace_string(&group->description, value);
        return 0;
    }
    if (value && name_equal(key, "events"))
        return read_events(group, value, number, error);
    if (value && metric && strspn(metric, " \t"))
        return read_metric(group, metric + strspn(metric, " \t"), value, number, error);
    return FAIL(error, EINVAL,
                "\"%.40s\" is none of: description = TEXT, events = LIST, metric NAME = FORMULA",
                key);
}

int event_group_parse(const char *file, const char *data, size_t size, struct event_group *group,
                      struct error *error)
{
    AUTO_LINES struct lines lines = {0};
    if (lines_open(&lines, file, data, size, error) < 0)
        return -EINVAL;
    group->file = xstrdup(file);
    for (char *line; (line = lines_next(&lines));) {
        struct error cause;
        if (read_line(group, line, lines.number, &cause) < 0)
            return FAIL(error, EINVAL, "%s:%d: %s", file, lines.number, cause.text);
        if (group->n_events > GROUP_SIZE_LIMIT || group->n_metrics > GROUP_SIZE_LIMIT)
            return FAIL(error, E2BIG, "%s:%d: a group has at most %d events and as many metrics",
                        file, lines.number, GROUP_SIZE_LIMIT);
    }
    if (!group->n_events && !group->n_metrics)
        return FAIL(error, EINVAL, "%s has no line of the form events = LIST", file);
    return 0;
}
