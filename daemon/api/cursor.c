#include "daemon/api/cursor.h"

#include "daemon/api/run_query.h"

static int find_own(struct view *view, int64_t start_us, struct run_refs *refs, struct error *error)
{
    struct run_filter filter = ANY_RUN;
    filter.uid = visible_uid(&view->request->caller);
    filter.since_us = start_us;
    filter.until_us = start_us + (start_us < INT64_MAX);
    return run_query_refs(view, &filter, refs, error);
}

static int conceal(struct view *view, json_t *answer, const char *member, struct error *error)
{
    const char *cursor = json_get_text(answer, member);
    struct rank rank;
    if (!cursor || !rank_parse(cursor, &rank))
        return 0;
    AUTO_REFS struct run_refs own = {0};
    int r = find_own(view, rank.start_us, &own, error);
    size_t place = 0;
    while (place < own.count && own.items[place].key > rank.key)
        place++;
    rank.key = (int64_t)place;
    json_object_set_new(answer, member, rank_cursor(&rank));
    return r;
}

int cursors_conceal(struct view *view, json_t *answer, struct error *error)
{
    if (view->request->caller.reader)
        return 0;
    int r = conceal(view, answer, "next", error);
    return r < 0 ? r : conceal(view, answer, "previous", error);
}

int cursor_reveal(struct view *view, int64_t start_us, int64_t *key, struct error *error)
{
    if (view->request->caller.reader)
        return 0;
    AUTO_REFS struct run_refs own = {0};
    int r = find_own(view, start_us, &own, error);
    /* Where the run has been pruned, the list goes on with earlier starts. */
    *key = (uint64_t)*key < own.count ? own.items[*key].key : INT64_MIN;
    return r;
}
