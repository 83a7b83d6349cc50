#include "daemon/api/job_spellings.h"

#include "lib/runs/figures.h"
#include "lib/util/alloc.h"

static bool is_not_in_memory(const struct match *match, const void *keys)
{
    char key[24];
    snprintf(key, sizeof(key), "%lld", (long long)match->key);
    return !json_object_get(keys, key);
}

static bool is_of_cluster(const struct match *match, const void *cluster)
{
    return streq(match->cluster, cluster);
}

static bool may_be_of_cluster(const struct match *match, const void *cluster)
{
    return !match->cluster || !cluster || streq(match->cluster, cluster);
}

static bool may_be_of_user(const struct match *match, const void *uid)
{
    return match->uid < 0 || match->uid == *(const int64_t *)uid;
}

int spelling_load(struct view *view, const struct spelling *spelling, struct job_choice choice,
                  struct matches *matches, struct error *error)
{
    AUTO_RUN_LIST struct run_list runs = {0};
    AUTO_JSON json_t *keys = json_object();
    view_runs(
        view,
        &(struct backend_filter){.uid = choice.uid, .totals_only = true, .spelling = spelling},
        &runs);
    int r = view->db ? matches_load(view->db, spelling, choice.uid, matches, error) : 0;
    struct run_list newer = {0};
    for (size_t i = 0; r >= 0 && i < runs.count; i++) {
        AUTO_FREE char *key = xasprintf("%lld", (long long)runs.runs[i]->key);
        json_put(keys, key, json_true());
        r = view->db ? runs_standing(view->db, runs.runs[i]->key, error) : STANDING_UNSTORED;
        if (r != STANDING_PART)
            run_list_add(&newer, TAKE(runs.runs[i]));
    }
    matches_keep(matches, is_not_in_memory, keys);
    for (size_t i = 0; i < newer.count; i++)
        matches_add(matches, newer.runs[i]);
    run_list_release(&newer);
    if (choice.cluster)
        matches_keep(matches, is_of_cluster, choice.cluster);
    return MIN(r, 0);
}

static int latest_first(const struct match *a, const struct match *b)
{
    return run_ref_compare((struct run_ref){a->start_us, a->key},
                           (struct run_ref){b->start_us, b->key});
}

const struct match *matches_latest(const struct matches *matches)
{
    const struct match *latest = NULL;
    for (size_t i = 0; i < matches->count; i++)
        if (!latest || latest_first(&matches->items[i], latest) < 0)
            latest = &matches->items[i];
    return latest;
}

/* Slurm tells the node of an array only in variables that any user can set. But the array's id is
 * also that of one of its tasks, and nobody can forge that job's owner. */
static int keep_owners(struct view *view, const struct spelling *spelling, const char *cluster,
                       struct matches *matches, struct error *error)
{
    struct spelling own_id = *spelling;
    own_id.kind = SPELLING_ID;
    AUTO_MATCHES struct matches jobs = {0};
    int r = spelling_load(view, &own_id, (struct job_choice){-1}, &jobs, error);
    matches_keep(&jobs, may_be_of_cluster, cluster);
    int64_t uid = jobs.count ? matches_latest(&jobs)->uid : -1, claimant = -1;
    bool disputed = false;
    for (const struct match *each = matches->items; each < matches->items + matches->count;
         each++) {
        if (uid < 0 && each->uid == view->request->caller.uid)
            uid = each->uid;
        disputed |= claimant >= 0 && each->uid >= 0 && each->uid != claimant;
        claimant = MAX(claimant, each->uid);
    }
    if (uid >= 0)
        matches_keep(matches, may_be_of_user, &uid);
    else if (r >= 0 && disputed)
        return FAIL(error, EINVAL,
                    "several users have jobs that go by \"%.200s\"; choose one with uid",
                    view->request->name);
    return r;
}

/* A job that a task submits inherits the task's variables, and gets a higher id. */
static int by_index(const void *left, const void *right)
{
    const struct match *a = left, *b = right;
    if (a->array_task_id != b->array_task_id)
        return a->array_task_id < b->array_task_id ? -1 : 1;
    return streq(a->id, b->id) ? latest_first(a, b) : strverscmp(a->id, b->id);
}

static bool starts_an_index(const struct match *match, const void *context)
{
    int64_t *last = *(int64_t *const *)context, before = *last;
    *last = match->array_task_id;
    return before != *last;
}

int spelling_resolve(struct view *view, const struct spelling *spelling, struct job_choice choice,
                     struct matches *matches, struct error *error)
{
    int r = spelling_load(view, spelling, choice, matches, error);
    if (r < 0 || !matches->count)
        return r;
    AUTO_FREE char *cluster = xstrdup(matches_latest(matches)->cluster);
    matches_keep(matches, may_be_of_cluster, cluster);
    bool claimed = spelling->kind == SPELLING_ARRAY || spelling->kind == SPELLING_HET_JOB;
    if (claimed && choice.uid == -1)
        r = keep_owners(view, spelling, cluster, matches, error);
    if (spelling->kind == SPELLING_ARRAY && matches->count) {
        int64_t index = -1, *last = &index;
        qsort(matches->items, matches->count, sizeof(*matches->items), by_index);
        matches_keep(matches, starts_an_index, &last);
    }
    return r;
}

int job_other_clusters(struct view *view, const struct run *run, json_t **clusters,
                       struct error *error)
{
    struct spelling own_id = {SPELLING_ID};
    AUTO_MATCHES struct matches jobs = {0};
    AUTO_JSON json_t *seen = json_object();
    snprintf(own_id.text, sizeof(own_id.text), "%s", run->id);
    /* Another cluster's runs come only by import, so memory has none. */
    int r = view->db && run->cluster && run->scope == SCOPE_SYSTEM
                ? matches_load(view->db, &own_id, visible_uid(&view->request->caller), &jobs, error)
                : 0;
    *clusters = json_array();
    for (size_t i = 0; i < jobs.count; i++) {
        const char *cluster = jobs.items[i].cluster;
        if (may_be_of_cluster(&jobs.items[i], run->cluster) || json_object_get(seen, cluster))
            continue;
        json_put(seen, cluster, json_true());
        json_array_append_new(*clusters, json_text(cluster));
    }
    return r;
}
