#include "daemon/api/parameters.h"

#include <strings.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"
#include "lib/util/timefmt.h"

const char *parameter_text(const struct request *request, const char *name)
{
    const char *text = request_parameter(request, name);
    return text && *text ? text : NULL;
}

int parameter_integer(const struct request *request, const char *name, int64_t least, int64_t most,
                      int64_t *value, struct error *error)
{
    const char *text = parameter_text(request, name);
    if (text && !text_to_int(text, least, most, value))
        return FAIL(error, EINVAL, "%s must be a whole number, %lld or more, not \"%.80s\"", name,
                    (long long)least, text);
    return 0;
}

int parameter_flag(const struct request *request, const char *name, bool *value,
                   struct error *error)
{
    /* A bare ?name means true. */
    static const char *const spellings[] = {"false", "true", "0", "1", "no", "yes", "off", ""};
    const char *text = request_parameter(request, name);
    for (size_t i = 0; text && i < ARRAY_LEN(spellings); i++)
        if (strcasecmp(text, spellings[i]) == 0) {
            *value = i % 2;
            return 0;
        }
    return text ? FAIL(error, EINVAL, "%s must be true or false, not \"%.80s\"", name, text) : 0;
}

int parameter_limit(const struct request *request, size_t most, size_t *limit, struct error *error)
{
    int64_t given = -1;
    int r = parameter_integer(request, "limit", 1, INT64_MAX, &given, error);
    if (r >= 0 && given > 0)
        *limit = (size_t)MIN((uint64_t)given, most);
    return r;
}

int parameter_time(const struct request *request, const char *name, int64_t *time_us,
                   struct error *error)
{
    const char *text = parameter_text(request, name);
    struct error cause;
    if (text && time_parse(text, backend_now_us(request->context), time_us, &cause) < 0)
        return FAIL(error, EINVAL, "%s: %s", name, cause.text);
    return 0;
}

static int parameter_state(const struct request *request, int *state, struct error *error)
{
    const char *text = parameter_text(request, "state");
    for (int i = 0; text && *run_state_names[i]; i++)
        if (strcasecmp(text, run_state_names[i]) == 0) {
            *state = i;
            return 0;
        }
    return text
               ? FAIL(error, EINVAL, "state must be running, finished or lost, not \"%.80s\"", text)
               : 0;
}

int64_t visible_uid(const struct caller *caller)
{
    return caller->reader ? -1 : caller->uid >= 0 ? caller->uid : UID_NOBODY;
}

static void narrow_uid(struct run_filter *filter, int64_t uid)
{
    if (uid != -1)
        filter->uid = filter->uid == -1 || filter->uid == uid ? uid : UID_NOBODY;
}

int parameter_filter(const struct request *request, struct run_filter *filter, struct error *error)
{
    *filter = ANY_RUN;
    filter->app = parameter_text(request, "app");
    filter->user = parameter_text(request, "user");
    if (parameter_integer(request, "uid", 0, UINT32_MAX, &filter->uid, error) < 0 ||
        parameter_state(request, &filter->state, error) < 0 ||
        parameter_time(request, "since", &filter->since_us, error) < 0 ||
        parameter_time(request, "until", &filter->until_us, error) < 0)
        return -EINVAL;

    int64_t uid;
    if (filter->user && text_to_int(filter->user, 0, UINT32_MAX, &uid)) {
        filter->user = NULL;
        narrow_uid(filter, uid);
    }
    narrow_uid(filter, visible_uid(&request->caller));
    return 0;
}

int parameter_job_filter(const struct request *request, struct run_filter *filter,
                         struct error *error)
{
    bool no_app = false;
    if (parameter_filter(request, filter, error) < 0 ||
        parameter_flag(request, "no_app", &no_app, error) < 0)
        return -EINVAL;
    if (no_app && filter->app)
        return FAIL(error, EINVAL, "choose one of app and no_app");
    filter->app = no_app ? "" : filter->app;
    filter->account = parameter_text(request, "account");
    filter->partition = parameter_text(request, "partition");
    filter->host = parameter_text(request, "host");

    const char *outcome = parameter_text(request, "outcome");
    AUTO_BUF struct buf names = {0};
    for (int i = 1; outcome && *run_outcome_names[i]; i++) {
        if (strcasecmp(outcome, run_outcome_names[i]) == 0)
            filter->outcome = i;
        buf_printf(&names, "%s%s", i > 1 ? ", " : "", run_outcome_names[i]);
    }
    if (outcome && !filter->outcome)
        return FAIL(error, EINVAL, "outcome must be one of %s; not \"%.80s\"", buf_text(&names),
                    outcome);
    return 0;
}

int parameter_cursor(const struct request *request, struct run_ref *after, struct error *error)
{
    AUTO_FREE char *start = xstrdup(parameter_text(request, "after"));
    if (!start)
        return 0;
    char *key = strchr(start, '_');
    if (key)
        *key++ = '\0';
    if (!key || !text_to_int(start, 0, INT64_MAX, &after->start_us) ||
        !text_to_int(key, -INT64_MAX, INT64_MAX, &after->key))
        return FAIL(error, EINVAL, "after must be the \"next\" of the page before");
    return 1;
}

int parameter_page(const struct request *request, size_t usual, size_t most, struct page *page,
                   struct error *error)
{
    *page = (struct page){.limit = usual};
    if (parameter_filter(request, &page->filter, error) < 0 ||
        parameter_limit(request, most, &page->limit, error) < 0)
        return -EINVAL;

    int r = parameter_cursor(request, &page->after, error);
    if (r > 0)
        page->filter.after = &page->after;
    return MIN(r, 0);
}

json_t *page_cursor(const struct run *last)
{
    return json_sprintf("%lld_%lld", (long long)last->start_us, (long long)last->key);
}
