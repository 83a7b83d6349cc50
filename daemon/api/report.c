#include "daemon/api/handlers.h"
#include "daemon/api/view.h"
#include "lib/runs/figures.h"
#include "lib/util/text.h"
#include "store/runs/consumption_rows.h"

enum { ASKED, PREVIOUS };

static int read_grouping(const struct request *request, enum grouping *by, struct error *error)
{
    const char *text = parameter_text(request, "by");
    for (*by = 0; *by < GROUPING_COUNT; (*by)++)
        if (!text || streq(text, grouping_names[*by]))
            return 0;
    return FAIL(error, EINVAL, "by must be account, partition, user, app or node, not \"%.80s\"",
                text);
}

/* A period without a start has none before it. */
static int read_periods(const struct request *request, const struct run_filter *filter,
                        struct consumption_query *query, struct error *error)
{
    int64_t now_us = backend_now_us(request->context);
    struct period period = {MAX(filter->since_us, 0), MAX(filter->until_us, 0)};
    int64_t length_us = (period.until_us == INT64_MAX ? now_us : period.until_us) - period.since_us;
    int64_t previous_us = period.since_us - MAX(length_us, 0);
    bool chosen = parameter_text(request, "since") || parameter_text(request, "until");
    for (int unit = 0; unit < CALENDAR_UNIT_COUNT; unit++) {
        const char *name = calendar_unit_names[unit], *text = parameter_text(request, name);
        struct error cause;
        if (text && chosen)
            return FAIL(error, EINVAL, "give one of month, quarter and year, or since and until");
        if (text && period_parse(unit, text, false, now_us, &period, &previous_us, &cause) < 0)
            return FAIL(error, EINVAL, "%s: %s", name, cause.text);
        chosen |= text != NULL;
    }
    if (parameter_time(request, "previous_since", &previous_us, error) < 0)
        return -EINVAL;
    if (period.since_us >= period.until_us)
        return FAIL(error, EINVAL, "since must be before until");
    if (previous_us > period.since_us)
        return FAIL(error, EINVAL, "previous_since must be before the period");
    previous_us = MAX(previous_us, 0);
    query->periods[ASKED] = period;
    query->periods[PREVIOUS] = (struct period){previous_us, period.since_us};
    query->n_periods = previous_us < period.since_us ? 2 : 1;
    return 0;
}

/* Adds this node's runs that the database has no end of. */
static int add_from_memory(struct view *view, const struct consumption_query *query,
                           struct error *error)
{
    AUTO_RUN_LIST struct run_list list = {0};
    view_runs(view, &(struct backend_filter){.uid = query->uid, .totals_only = true}, &list);
    for (size_t i = 0; i < list.count; i++) {
        struct row_meta meta = ROW_META(ORIGIN_LOCAL);
        int r = row_has_ended(view->db, list.runs[i]->key, &meta.part_of, error);
        if (r < 0)
            return r;
        if (r == 0)
            consumption_query_add(query, list.runs[i], &meta);
    }
    return 0;
}

/* A run that knows only its user's uid joins that user's named runs. */
static int name_users(sqlite3 *db, struct consumption_tally *tally, struct error *error)
{
    const char *key;
    int r = 0;
    for (size_t i = 0; r >= 0 && (key = consumption_tally_key(tally, i)); i++) {
        AUTO_FREE char *name = NULL;
        int64_t uid;
        if (text_to_int(key, 0, UINT32_MAX, &uid) &&
            (r = runs_find_user_name(db, uid, &name, error)) >= 0 && name)
            consumption_tally_rename(tally, key, name);
    }
    return r;
}

/* The columns of a table without rows. */
static json_t *blank_row(json_t *total)
{
    json_t *row = json_pack("{sn}", "key");
    json_object_update(row, total);
    return row;
}

static int answer_report(struct view *view, json_t **body, struct error *error)
{
    if (!view->db)
        return -ENOENT;
    AUTO_CONSUMPTION_TALLY struct consumption_tally *asked = consumption_tally_new(),
                                                    *previous = consumption_tally_new();
    struct consumption_query query = {.tallies = {asked, previous}};
    struct run_filter filter;
    size_t limit = SIZE_MAX;
    int r;
    if ((r = read_grouping(view->request, &query.by, error)) < 0 ||
        (r = parameter_limit(view->request, SIZE_MAX, &limit, error)) < 0 ||
        (r = parameter_filter(view->request, &filter, error)) < 0 ||
        (r = read_periods(view->request, &filter, &query, error)) < 0)
        return r;
    query.uid = filter.uid;
    if ((r = add_from_memory(view, &query, error)) < 0 ||
        (r = consumption_rows_tally(view->db, &query, error)) < 0)
        return r;
    for (size_t i = 0; query.by == BY_USER && i < query.n_periods; i++)
        if ((r = name_users(view->db, query.tallies[i], error)) < 0)
            return r;

    struct period period = query.periods[ASKED];
    bool compared = query.n_periods > PREVIOUS;
    double intensity = backend_carbon_intensity(view->request->context);
    *body = json_pack("{sssosososo}", "by", grouping_names[query.by], "since",
                      json_time(period.since_us), "until",
                      json_time(period.until_us == INT64_MAX ? 0 : period.until_us),
                      "previous_since", json_time(compared ? query.periods[PREVIOUS].since_us : 0),
                      "carbon_intensity_g_per_kwh", json_figure(intensity));
    json_put(*body, "uid", json_known(query.uid == UID_NOBODY ? -1 : query.uid));
    AUTO_JSON json_t *sums =
        consumption_to_json(asked, compared ? previous : NULL, intensity, limit);
    json_object_update(*body, sums);
    if (wants_csv(view->request))
        json_put(*body, "blank", blank_row(json_object_get(sums, "total")));
    return 0;
}

int handle_report(struct request *request, struct error *error)
{
    return view_reply(request, answer_report, "rows", error);
}
