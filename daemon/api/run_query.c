#include "daemon/api/run_query.h"

#include "daemon/api/job_spellings.h"
#include "lib/runs/field.h"
#include "lib/util/alloc.h"
#include "store/runs/outlines.h"

static struct run_ref ref_of(const struct run *run)
{
    return (struct run_ref){run->start_us, run->key};
}

static int by_place(const void *a, const void *b)
{
    return run_ref_compare(ref_of(*(struct run *const *)a), ref_of(*(struct run *const *)b));
}

static int by_value(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* The runs in memory that a filter may concern. */
struct memory {
    struct run_list list; /* in the order of a listing; a run that was taken leaves NULL */
    int64_t *keys;        /* ascending */
};

static void memory_release(struct memory *memory)
{
    run_list_release(&memory->list);
    free(memory->keys);
}
#define AUTO_MEMORY __attribute__((cleanup(memory_release)))

/* Of every app: a run may have changed its app since it was stored. */
static void memory_load(struct view *view, const struct backend_filter *filter,
                        struct memory *memory)
{
    struct run_list *list = &memory->list;
    view_runs(view, filter, list);
    memory->keys = xcalloc(list->count, sizeof(*memory->keys));
    for (size_t i = 0; i < list->count; i++)
        memory->keys[i] = list->runs[i]->key;
    qsort(memory->keys, list->count, sizeof(*memory->keys), by_value);
    if (list->count)
        qsort(list->runs, list->count, sizeof(*list->runs), by_place);
}

static bool memory_has(const struct memory *memory, int64_t key)
{
    return bsearch(&key, memory->keys, memory->list.count, sizeof(key), by_value);
}

static int standing_of(struct view *view, const struct run *run, struct error *error)
{
    return view->db ? runs_standing(view->db, run->key, error) : STANDING_UNSTORED;
}

/* The number that the store will give it, if no other run of its id is waiting too. */
static int guess_number(struct view *view, struct run *run, struct error *error)
{
    int64_t key;
    AUTO_RUN struct run *latest = NULL;
    int r = runs_find_id(view->db, run->id, run->scope, -1, -1, NULL, &key, error);
    if (r >= 0)
        r = runs_get(view->db, key, 0, &latest, error);
    if (r < 0 && r != -ENOENT)
        return r;
    run->number = MAX(run->number, latest ? latest->number + 1 : 1);
    return 0;
}

int run_query_complete(struct view *view, struct run *run, unsigned parts, struct error *error)
{
    if (!view->db)
        return 0;
    AUTO_RUN struct run *stored = NULL;
    int r = runs_get(view->db, run->key, 0, &stored, error);
    if (r < 0)
        return r == -ENOENT ? guess_number(view, run, error) : r;
    for (const struct run_field *field = run_fields; field->name; field++)
        if (field->from_store)
            field_copy(run, stored, field);
    return runs_get_parts(view->db, run, parts, error);
}

/* Adds the stored run, unless memory has a newer version. */
static int add_stored(struct view *view, const struct memory *memory, int64_t key, unsigned parts,
                      struct run_list *runs, struct error *error)
{
    struct run *run;
    if (memory_has(memory, key))
        return 0;
    int r = runs_get(view->db, key, parts, &run, error);
    if (r >= 0)
        run_list_add(runs, run);
    return r;
}

/* Adds the outline of a stored run that failed, and gives 1; or gives 0 for any other. */
static int add_if_failed(struct view *view, const struct memory *memory, struct run_ref ref,
                         struct run_list *runs, struct error *error)
{
    AUTO_RUN struct run *run = NULL;
    int r = memory_has(memory, ref.key) ? 0 : runs_get_outcome(view->db, ref, &run, error);
    if (!run || !run_failed(run))
        return r;
    run_list_add(runs, TAKE(run));
    return 1;
}

/* Moves the run to the list if it matches, unless a merged run stands for it. */
static int add_from_memory(struct view *view, struct run **run, const struct run_filter *filter,
                           unsigned parts, struct run_list *runs, struct error *error)
{
    if (!run_filter_matches(filter, *run))
        return 0;
    int r = standing_of(view, *run, error);
    if (r >= 0 && r != STANDING_PART && (r = run_query_complete(view, *run, parts, error)) >= 0)
        run_list_add(runs, TAKE(*run));
    return r;
}

int run_query_page(struct view *view, const struct page *page, unsigned parts,
                   struct run_list *runs, json_t **next, struct error *error)
{
    AUTO_MEMORY struct memory memory = {0};
    memory_load(view, &(struct backend_filter){NULL, page->filter.uid, parts}, &memory);
    struct run **in_memory = memory.list.runs;
    size_t n_in_memory = memory.list.count;

    AUTO_REFS struct run_refs stored = {0};
    int r = 0;
    if (view->db)
        r = runs_find(view->db, &page->filter, page->limit + 1 + n_in_memory, &stored, error);
    size_t i = 0, k = 0;
    while (r >= 0 && runs->count <= page->limit && (i < n_in_memory || k < stored.count)) {
        if (k == stored.count ||
            (i < n_in_memory && run_ref_compare(ref_of(in_memory[i]), stored.items[k]) <= 0)) {
            r = add_from_memory(view, &in_memory[i++], &page->filter, parts, runs, error);
            continue;
        }
        struct run_ref ref = stored.items[k++];
        r = page->skim_failed ? add_if_failed(view, &memory, ref, runs, error) : 0;
        if (r == 0)
            r = add_stored(view, &memory, ref.key, parts, runs, error);
    }
    if (r < 0)
        return r;

    bool more = runs->count > page->limit;
    if (more)
        run_free(runs->runs[--runs->count]);
    *next = more ? page_cursor(runs->runs[runs->count - 1]) : json_null();
    return 0;
}

static int by_ref(const void *a, const void *b)
{
    return run_ref_compare(*(const struct run_ref *)a, *(const struct run_ref *)b);
}

int run_query_refs(struct view *view, const struct run_filter *filter, struct run_refs *refs,
                   struct error *error)
{
    AUTO_MEMORY struct memory memory = {0};
    memory_load(view, &(struct backend_filter){.uid = filter->uid, .totals_only = true}, &memory);
    AUTO_REFS struct run_refs stored = {0};
    int r = view->db ? runs_find(view->db, filter, SIZE_MAX, &stored, error) : 0;
    for (size_t i = 0; i < stored.count; i++)
        if (!memory_has(&memory, stored.items[i].key))
            *APPEND(refs->items, refs->count) = stored.items[i];
    for (size_t i = 0; i < memory.list.count; i++)
        if (run_filter_matches(filter, memory.list.runs[i]))
            *APPEND(refs->items, refs->count) = ref_of(memory.list.runs[i]);
    if (refs->count)
        qsort(refs->items, refs->count, sizeof(*refs->items), by_ref);
    return r;
}

struct ranked_search {
    const struct memory *memory;
    struct listing_query *query;
    struct run_ranker ranker;
};

static bool rank_run(const struct ranked_search *search, const struct run *run)
{
    struct listing_query *query = search->query;
    if (!search_words_match_run(&query->words, run) ||
        ranking_add(&query->ranking, run_rank(search->ranker, run)))
        return true;
    return query->sort || query->ranking.reversed || query->ranking.counting;
}

static bool rank_stored(const struct run *outline, void *context)
{
    const struct ranked_search *search = context;
    return memory_has(search->memory, outline->key) || rank_run(search, outline);
}

static int add_ranked(struct view *view, struct memory *memory, int64_t key, unsigned parts,
                      struct run_list *runs, struct error *error)
{
    for (size_t i = 0; i < memory->list.count; i++)
        if (memory->list.runs[i] && memory->list.runs[i]->key == key)
            return add_from_memory(view, &memory->list.runs[i], &ANY_RUN, parts, runs, error);
    return add_stored(view, memory, key, parts, runs, error);
}

int run_query_ranked(struct view *view, const struct run_filter *filter,
                     struct listing_query *query, unsigned parts, struct run_list *runs,
                     json_t **paging, struct error *error)
{
    AUTO_MEMORY struct memory memory = {0};
    memory_load(view, &(struct backend_filter){NULL, filter->uid, parts}, &memory);
    struct ranked_search search = {&memory, query, run_ranker(&run_sorts[query->sort])};
    int r = 0;
    for (size_t i = 0; r >= 0 && i < memory.list.count; i++) {
        const struct run *run = memory.list.runs[i];
        if (run_filter_matches(filter, run) && (r = standing_of(view, run, error)) >= 0 &&
            r != STANDING_PART)
            rank_run(&search, run);
    }

    struct ranking *ranking = &query->ranking;
    struct run_filter stored = *filter;
    if (ranking->after && !query->sort && !ranking->reversed && !ranking->counting &&
        ranking->after->start_us < stored.until_us)
        stored.until_us = ranking->after->start_us + 1;
    AUTO_FREE char *members = xasprintf("%s %s", search.ranker.sort->members,
                                        query->words.count ? RUN_SEARCH_MEMBERS : "");
    if (r >= 0 && view->db)
        r = outlines_visit(view->db, &stored, members, rank_stored, &search, error);
    if (r < 0)
        return r;

    *paging = ranking_finish(ranking);
    for (size_t i = 0; r >= 0 && i < ranking->page.count; i++)
        r = add_ranked(view, &memory, ranking->page.items[i].key, parts, runs, error);
    return MIN(r, 0);
}

int check_app(struct view *view, const char *app, struct error *error)
{
    struct page page = {ANY_RUN, .limit = 1};
    page.filter.app = app;
    page.filter.uid = visible_uid(&view->request->caller);
    AUTO_RUN_LIST struct run_list runs = {0};
    AUTO_JSON json_t *next = NULL;
    int r = run_query_page(view, &page, 0, &runs, &next, error);
    if (r >= 0 && !runs.count)
        return FAIL(error, ENOENT,
                    "there is no application \"%.200s\"; coretally apps or /v1/apps lists those "
                    "you may see",
                    app);
    return r;
}

int run_query_unsummarized(struct view *view, const struct run_filter *filter,
                           struct run_list *runs, struct error *error)
{
    AUTO_MEMORY struct memory memory = {0};
    memory_load(view, &(struct backend_filter){.uid = filter->uid, .totals_only = true}, &memory);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < memory.list.count; i++) {
        struct run **run = &memory.list.runs[i];
        if (!run_filter_matches(filter, *run))
            continue;
        r = standing_of(view, *run, error);
        if (r == STANDING_UNSTORED || r == STANDING_RUNNING)
            run_list_add(runs, TAKE(*run));
    }

    AUTO_REFS struct run_refs stored = {0};
    struct run_filter running = *filter;
    running.state = RUN_RUNNING;
    if (r >= 0 && view->db)
        r = runs_find(view->db, &running, SIZE_MAX, &stored, error);
    /* Another node's running run is only a report, and counts once it has ended. */
    for (size_t i = 0; r >= 0 && i < stored.count; i++)
        if (stored.items[i].key > 0)
            r = add_stored(view, &memory, stored.items[i].key, 0, runs, error);
    return MIN(r, 0);
}

struct search {
    struct view *view;
    const char *id, *cluster;   /* the latter is NULL for any */
    struct run_list *in_memory; /* the runs of that id in memory */
    int64_t number;             /* -1 for the latest */
    int64_t owner;              /* -1 for anyone */
    unsigned parts;
};

static bool is_owned(const struct search *search, const struct run *run)
{
    return (search->owner == -1 || run->uid == search->owner) &&
           (!search->cluster || streq(run->cluster, search->cluster));
}

static int take_by_key(const struct search *search, int64_t key, struct run **run,
                       struct error *error)
{
    for (size_t i = 0; i < search->in_memory->count; i++) {
        struct run *in_memory = search->in_memory->runs[i];
        if (in_memory->key != key)
            continue;
        if (!is_owned(search, in_memory))
            return -ENOENT;
        *run = run_copy(in_memory, search->parts);
        return run_query_complete(search->view, *run, search->parts, error);
    }
    return search->view->db ? runs_get(search->view->db, key, search->parts, run, error) : -ENOENT;
}

static int find_in_scope(const struct search *search, int64_t scope, struct run **run,
                         struct error *error)
{
    struct view *view = search->view;
    int64_t key = -1;
    /* What is not stored yet is later than all that is. */
    for (size_t i = 0; i < search->in_memory->count; i++) {
        struct run *in_memory = search->in_memory->runs[i];
        if (in_memory->scope != scope || !is_owned(search, in_memory))
            continue;
        int r = standing_of(view, in_memory, error);
        if (r == STANDING_UNSTORED && (r = run_query_complete(view, in_memory, 0, error)) >= 0 &&
            (search->number == -1 || search->number == in_memory->number))
            key = MAX(key, in_memory->key);
        if (r < 0)
            return r;
    }
    int r = key != -1  ? 0
            : view->db ? runs_find_id(view->db, search->id, scope, search->number, search->owner,
                                      search->cluster, &key, error)
                       : -ENOENT;
    return r < 0 ? r : take_by_key(search, key, run, error);
}

static int find_any_users(const struct search *search, struct run **run, struct error *error)
{
    const struct run *latest = NULL;
    for (size_t i = 0; i < search->in_memory->count; i++) {
        const struct run *in_memory = search->in_memory->runs[i];
        if (in_memory->scope != SCOPE_SYSTEM && (!latest || in_memory->key > latest->key))
            latest = in_memory;
    }
    struct view *view = search->view;
    int64_t scope = latest ? latest->scope : SCOPE_SYSTEM;
    int r = latest     ? 0
            : view->db ? runs_find_users_id(view->db, search->id, &scope, error)
                       : -ENOENT;
    return r < 0 ? r : find_in_scope(search, scope, run, error);
}

/* Leaves in the search the runs in memory of the job that it finds. */
static int find_by_spelling(const struct search *search, const struct spelling *spelling,
                            struct run **run, struct error *error)
{
    AUTO_MATCHES struct matches matches = {0};
    int r = spelling_resolve(search->view, spelling,
                             (struct job_choice){search->owner, search->cluster}, &matches, error);
    const struct match *match = matches_latest(&matches);
    if (r < 0 || !match)
        return r < 0 ? r : -ENOENT;
    run_list_release(search->in_memory);
    *search->in_memory = (struct run_list){0};
    view_runs(search->view, &(struct backend_filter){match->id, -1, search->parts},
              search->in_memory);
    struct search exact = {search->view,   match->id,  match->cluster, search->in_memory,
                           search->number, match->uid, search->parts};
    if (search->number != -1)
        return find_in_scope(&exact, SCOPE_SYSTEM, run, error);
    return take_by_key(&exact, match->key, run, error);
}

/* Puts that host's run in place of the merged one. */
static int choose_host(const struct search *search, const char *host, struct run **run,
                       struct error *error)
{
    if (streq((*run)->host, host) || streq((*run)->daemon_id, host))
        return 0;
    AUTO_REFS struct run_refs nodes = {0};
    sqlite3 *db = search->view->db;
    int r = db ? runs_find_nodes(db, (*run)->key, host, &nodes, error) : 0;
    run_free(TAKE(*run));
    if (r >= 0 && !nodes.count)
        return FAIL(error, ENOENT, "that job has no run on the host \"%.80s\"", host);
    if (r >= 0 && nodes.count > 1)
        return FAIL(error, EINVAL,
                    "%zu of that job's nodes are called \"%.80s\"; as the host, give "
                    "one's daemon_id from per_node",
                    nodes.count, host);
    return r < 0 ? r : take_by_key(search, nodes.items[0].key, run, error);
}

int run_query_find(struct view *view, unsigned parts, struct run **run, struct error *error)
{
    return run_query_find_by(view, "run", parts, run, error);
}

int run_query_find_by(struct view *view, const char *number, unsigned parts, struct run **result,
                      struct error *error)
{
    const struct request *request = view->request;
    AUTO_RUN_LIST struct run_list in_memory = {0};
    struct search search = {view, request->name, parameter_text(request, "cluster"), &in_memory, -1,
                            -1,   parts};
    struct run_filter filter;
    if (parameter_integer(request, number, 1, INT64_MAX, &search.number, error) < 0 ||
        parameter_filter(request, &filter, error) < 0)
        return -EINVAL;
    search.owner = filter.uid;
    view_runs(view, &(struct backend_filter){request->name, -1, parts}, &in_memory);

    bool named = parameter_text(request, "uid");
    int64_t scopes[] = {named ? filter.uid : SCOPE_SYSTEM,
                        named ? SCOPE_SYSTEM : request->caller.uid};
    AUTO_RUN struct run *run = NULL;
    int r = -ENOENT;
    for (size_t i = 0; r == -ENOENT && i < ARRAY_LEN(scopes); i++)
        r = find_in_scope(&search, scopes[i], &run, error);
    struct spelling spellings[SPELLING_LIMIT];
    size_t n_spellings = job_id_spellings(request->name, spellings);
    for (size_t i = 0; r == -ENOENT && i < n_spellings; i++)
        r = find_by_spelling(&search, &spellings[i], &run, error);
    if (r == -ENOENT && search.owner == -1)
        r = find_any_users(&search, &run, error);
    if (r == -ENOENT && search.number != -1)
        return FAIL(error, ENOENT, "there is no run %lld of the job \"%.200s\"",
                    (long long)search.number, request->name);
    if (r == -ENOENT && search.cluster)
        return FAIL(error, ENOENT, "there is no job \"%.200s\" of the cluster \"%.200s\"",
                    request->name, search.cluster);
    if (r == -ENOENT)
        return FAIL(
            error, ENOENT,
            "there is no job \"%.200s\"; coretally jobs or /v1/jobs lists those you may see",
            request->name);

    const char *host = parameter_text(request, "host");
    if (r >= 0 && host)
        r = choose_host(&search, host, &run, error);
    if (r >= 0)
        *result = TAKE(run);
    return MIN(r, 0);
}
