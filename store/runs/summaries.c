#include "store/runs/summaries.h"

#include "lib/util/alloc.h"
#include "store/runs/sql.h"

#define TOP_LEVEL 8
#define WORTH_A_SUMMARY 4 /* runs */

/* Where a run is, or was, in one owner's summaries. */
struct stale_place {
    char *app;
    int64_t uid;
    struct run_ref ref;
    size_t at, size; /* of its snapshot in `encoded`; the size is 0 unless it is only to be added */
};

/* One application's summaries for one owner. */
struct tree {
    sqlite3 *db;
    const char *app;
    int64_t uid;
    struct error *error;
    const struct stale *stale; /* in order; NULL where nothing is being changed */
};

static int compare_places(const void *left, const void *right)
{
    const struct stale_place *a = left, *b = right;
    int order = strcmp(a->app, b->app);
    if (order)
        return order;
    if (a->uid != b->uid)
        return a->uid < b->uid ? -1 : 1;
    return run_ref_compare(b->ref, a->ref);
}

static int64_t span_us(int level)
{
    return INT64_C(1) << (level == TOP_LEVEL ? 62 : 22 + 3 * level);
}

static int64_t span_start(int level, int64_t time_us)
{
    return time_us & ~(span_us(level) - 1);
}

/* A statement about the tree's spans at that level that start from ?4 to ?5. */
#define SPANS "level = ?1 AND owner = ?2 AND app = ?3 AND start_us BETWEEN ?4 AND ?5"
static sqlite3_stmt *query_spans(const struct tree *tree, const char *sql, int level,
                                 int64_t first_us, int64_t last_us)
{
    return sql_query(tree->db, sql, "iitii", (int64_t)level, tree->uid, tree->app, first_us,
                     last_us);
}

static int find_runs(const struct tree *tree, int64_t since_us, int64_t until_us, size_t limit,
                     struct run_refs *refs)
{
    struct run_filter filter = {tree->app, NULL,     tree->uid, -1,
                                since_us,  until_us, NULL,      .without_claims = tree->uid == -1};
    return runs_find(tree->db, &filter, limit, refs, tree->error);
}

static void add_place(const struct tree *tree, const struct stale_place *place,
                      struct snapshot *snapshot)
{
    snapshot_add_encoded(snapshot, tree->stale->encoded.data + place->at, place->size);
}

static int add_run(const struct tree *tree, struct run_ref ref, struct snapshot *snapshot)
{
    const struct stale_place wanted = {(char *)tree->app, tree->uid, ref}, *place = NULL;
    if (tree->stale)
        place = bsearch(&wanted, tree->stale->places, tree->stale->count, sizeof(wanted),
                        compare_places);
    if (place && place->size) {
        add_place(tree, place, snapshot);
        return 0;
    }
    AUTO_RUN struct run *run = NULL;
    int r = runs_get(tree->db, ref.key, 0, &run, tree->error);
    if (r >= 0 && run->state != RUN_RUNNING)
        snapshot_add_run(snapshot, run);
    return r;
}

static int add_runs(const struct tree *tree, int64_t since_us, int64_t until_us,
                    struct snapshot *snapshot)
{
    AUTO_REFS struct run_refs refs = {0};
    int r = find_runs(tree, since_us, until_us, SIZE_MAX, &refs);
    for (size_t i = refs.count; r >= 0 && i-- > 0;)
        r = add_run(tree, refs.items[i], snapshot);
    return r;
}

/* Adds the first stored span that starts between those times; gives 1, and its start, if any. */
static int add_span(const struct tree *tree, int level, int64_t first_us, int64_t last_us,
                    struct snapshot *snapshot, int64_t *start_us)
{
    AUTO_STATEMENT sqlite3_stmt *statement = query_spans(
        tree, "SELECT start_us, snapshot FROM run_summaries WHERE " SPANS " ORDER BY start_us",
        level, first_us, last_us);
    int r = sql_step(tree->db, statement, tree->error);
    if (r <= 0)
        return r;
    *start_us = sqlite3_column_int64(statement, 0);
    const void *data = sqlite3_column_blob(statement, 1);
    if (!snapshot_add_encoded(snapshot, data, (size_t)sqlite3_column_bytes(statement, 1)))
        return FAIL(tree->error, EIO, "a stored summary of \"%.80s\" is damaged", tree->app);
    return 1;
}

/* Adds the runs between those times, by way of spans at that level or below. */
static int add_range(const struct tree *tree, int level, int64_t since_us, int64_t until_us,
                     struct snapshot *snapshot)
{
    if (since_us >= until_us)
        return 0;
    if (level < 0)
        return add_runs(tree, since_us, until_us, snapshot);
    for (;;) {
        int64_t start_us = until_us;
        int found = add_span(tree, level, since_us, until_us - span_us(level), snapshot, &start_us);
        int r = found < 0 ? found : add_range(tree, level - 1, since_us, start_us, snapshot);
        if (r < 0 || !found)
            return r;
        since_us = start_us + span_us(level);
    }
}

int summaries_get(sqlite3 *db, const struct run_filter *filter, struct snapshot *snapshot,
                  struct error *error)
{
    struct tree tree = {db, filter->app, filter->uid, error};
    int64_t since_us = MAX(filter->since_us, 0),
            until_us = MIN(filter->until_us, span_us(TOP_LEVEL));
    if (since_us > 0 || until_us < span_us(TOP_LEVEL)) {
        /* Most applications' runs lie all on one side of a bound, which then needs no search. */
        AUTO_SNAPSHOT struct snapshot all = {.without_spreads = true};
        int64_t start_us;
        int r = add_span(&tree, TOP_LEVEL, 0, 0, &all, &start_us);
        if (r <= 0 || all.last_us < since_us || all.first_us >= until_us)
            return MIN(r, 0);
        if (all.first_us >= since_us)
            since_us = 0;
        if (all.last_us < until_us)
            until_us = span_us(TOP_LEVEL);
    }
    return add_range(&tree, TOP_LEVEL, since_us, until_us, snapshot);
}

int summaries_next_app(sqlite3 *db, int64_t uid, const char *after, char **app, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        sql_query(db,
                  "SELECT app FROM run_summaries WHERE level = ?1 AND owner = ?2 "
                  "AND app >= coalesce(?3, '') AND app IS NOT ?3 ORDER BY app",
                  "iit", (int64_t)TOP_LEVEL, uid, after);
    int r = sql_step(db, statement, error);
    if (r > 0)
        *app = xstrdup(sql_text(statement, 0));
    return r ? MIN(r, 0) : -ENOENT;
}

static int put_span(const struct tree *tree, int level, int64_t start_us,
                    const struct snapshot *snapshot)
{
    AUTO_BUF struct buf data = {0};
    snapshot_encode(snapshot, &data);
    sqlite3_stmt *statement = sql_query(
        tree->db,
        "INSERT INTO run_summaries (level, owner, app, start_us, snapshot) VALUES (?, ?, ?, ?, ?5) "
        "ON CONFLICT (level, owner, app, start_us) DO UPDATE SET snapshot = ?5",
        "iiti", (int64_t)level, tree->uid, tree->app, start_us);
    if (statement)
        sqlite3_bind_blob64(statement, 5, data.data, data.length, SQLITE_STATIC);
    return sql_finish(tree->db, statement, NULL, tree->error);
}

/* Removes the span, and those within it. */
static int drop_span(const struct tree *tree, int level, int64_t start_us)
{
    int64_t last_us = start_us + span_us(level) - 1;
    for (; level >= 0; level--) {
        int r = sql_finish(
            tree->db,
            query_spans(tree, "DELETE FROM run_summaries WHERE " SPANS, level, start_us, last_us),
            NULL, tree->error);
        /* No span is stored without the one around it. */
        if (r < 0 || !sqlite3_changes(tree->db))
            return r;
    }
    return 0;
}

static int build_span(const struct tree *tree, int level, int64_t start_us)
{
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    int r = add_range(tree, level - 1, start_us, start_us + span_us(level), &snapshot);
    if (r < 0)
        return r;
    return snapshot.last_us ? put_span(tree, level, start_us, &snapshot)
                            : drop_span(tree, level, start_us);
}

static int is_worth_storing(const struct tree *tree, int level, int64_t start_us)
{
    if (level == TOP_LEVEL)
        return 1;
    AUTO_REFS struct run_refs refs = {0};
    int r = find_runs(tree, start_us, start_us + span_us(level), WORTH_A_SUMMARY, &refs);
    return r < 0 ? r : refs.count == WORTH_A_SUMMARY;
}

static void note_place(struct stale *stale, const struct run *run, int64_t owner, size_t at)
{
    *APPEND(stale->places, stale->count) = (struct stale_place){xstrdup(run->app ? run->app : ""),
                                                                owner,
                                                                {run->start_us, run->key},
                                                                at,
                                                                stale->encoded.length - at};
}

static void note_places(struct stale *stale, const struct run *run, bool for_everyone, size_t at)
{
    if (for_everyone)
        note_place(stale, run, -1, at);
    if (run->uid != -1)
        note_place(stale, run, run->uid, at);
}

void stale_add(struct stale *stale, const struct run *run)
{
    size_t at = stale->encoded.length;
    snapshot_encode_run(run, &stale->encoded);
    note_places(stale, run, !run_is_claimed(run), at);
}

void stale_remove(struct stale *stale, const struct run *run)
{
    /* Before a recount, everyone's summaries may hold a claimed run. */
    note_places(stale, run, true, stale->encoded.length);
}

void stale_release(struct stale *stale)
{
    for (size_t i = 0; i < stale->count; i++)
        free(stale->places[i].app);
    free(stale->places);
    buf_release(&stale->encoded);
    profile_lists_release(&stale->profiled);
    *stale = (struct stale){0};
}

static int update_level(const struct tree *within, int level, const struct stale_place *places,
                        size_t count);

/* Runs can be added to a stored span, but not taken out: it is then made again from its parts. */
static int update_span(const struct tree *tree, int level, const struct stale_place *places,
                       size_t count)
{
    bool grown = true;
    for (size_t i = 0; i < count; i++)
        grown &= places[i].size > 0;
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    int64_t start_us = span_start(level, places->ref.start_us);
    int stored = grown ? add_span(tree, level, start_us, start_us, &snapshot, &start_us) : 0;
    int r = stored ? stored : is_worth_storing(tree, level, start_us);
    if (r == 0)
        return grown ? 0 : drop_span(tree, level, start_us);
    if (r < 0 || (r = update_level(tree, level - 1, places, count)) < 0)
        return r;
    if (!stored)
        return build_span(tree, level, start_us);
    for (size_t i = 0; i < count; i++)
        add_place(tree, &places[i], &snapshot);
    return put_span(tree, level, start_us, &snapshot);
}

/* Updates the spans at that level and below that hold the places, which are in order. */
static int update_level(const struct tree *within, int level, const struct stale_place *places,
                        size_t count)
{
    int r = 0;
    for (size_t first = 0, end = 0; r >= 0 && level >= 0 && first < count; first = end) {
        struct tree tree = *within;
        tree.app = places[first].app;
        tree.uid = places[first].uid;
        int64_t start_us = span_start(level, places[first].ref.start_us);
        while (end < count && places[end].uid == tree.uid && streq(places[end].app, tree.app) &&
               span_start(level, places[end].ref.start_us) == start_us)
            end++;
        r = update_span(&tree, level, places + first, end - first);
    }
    return r;
}

int summaries_update(sqlite3 *db, struct stale *stale, struct error *error)
{
    struct stale_place *places = stale->places;
    if (stale->count)
        qsort(places, stale->count, sizeof(*places), compare_places);
    /* Only the database knows what became of a run that has been noted twice. */
    for (size_t i = 1; i < stale->count; i++)
        if (compare_places(&places[i - 1], &places[i]) == 0)
            places[i - 1].size = places[i].size = 0;
    int r = update_level(&(struct tree){db, .error = error, .stale = stale}, TOP_LEVEL, places,
                         stale->count);
    if (r >= 0)
        r = profile_sums_update(db, &stale->profiled, error);
    stale_release(stale);
    return r;
}
