#include "daemon/jobs/lifecycle/ended_runs.h"

#include "daemon/jobs/checkpoint.h"
#include "daemon/jobs/job_cgroups.h"
#include "daemon/jobs/resume_state.h"
#include "daemon/log.h"
#include "daemon/loop/worker.h"
#include "lib/util/alloc.h"
#include "store/runs/local.h"

#define CACHE_SIZE 256
/* While the disk fails, the writer's own queue holds about as many. */
#define CACHE_LIMIT 8192
/* So many of the last runs keep their parts if another step may follow, which saves reading them.
 */
#define WITH_PARTS 32
#define UNFLUSHED UINT64_MAX

struct entry {
    struct run *run;
    char *alias;
    int64_t end_ns;  /* 0 if it ended before the daemon started */
    uint64_t ticket; /* the writer's, for its latest version */
    bool pinned;
    bool may_resume, has_cgroups;
};

/* A run that has left memory while its cgroup may still come back or change. Any other new cgroup
 * is a new job, which then starts without a wait for the disk. */
struct stub {
    char *name; /* its cgroup's: the alias, or else the id */
    int64_t key, end_us;
};

struct ended_runs {
    struct work work;
    struct worker *worker;
    struct writer *writer;

    struct entry *entries; /* in the order in which they were first put */
    size_t count;
    struct stub *stubs;
    size_t n_stubs;
    int64_t horizon_us; /* every run that went on later than this is in memory */

    /* The worker's while it loads. */
    struct load {
        struct run_search *search;
        int64_t key; /* of a stub, or 0 */
    } * loads;
    size_t n_loads;
    void (*done)(void *context);
    void *context;
};

int64_t run_last_us(const struct run *run)
{
    return run->end_us ? run->end_us
                       : run->start_us + (int64_t)(fmax(run->runtime_s, 0) * US_PER_S);
}

static struct entry *find_entry(const struct ended_runs *ended, int64_t key)
{
    for (size_t i = ended->count; i-- > 0;)
        if (ended->entries[i].run->key == key)
            return &ended->entries[i];
    return NULL;
}

static void remove_entry(struct ended_runs *ended, struct entry *entry)
{
    run_free(entry->run);
    free(entry->alias);
    memmove(entry, entry + 1, (ended->entries + --ended->count - entry) * sizeof(*entry));
}

/* Drops those of that key, and those that ended before then. */
static void drop_stubs(struct ended_runs *ended, int64_t key, int64_t before_us)
{
    for (size_t i = ended->n_stubs; i-- > 0;)
        if (ended->stubs[i].key == key || ended->stubs[i].end_us < before_us) {
            free(ended->stubs[i].name);
            ended->stubs[i] = ended->stubs[--ended->n_stubs];
        }
}

static void add_stub(void *context, const char *name, int64_t key, int64_t end_us)
{
    struct ended_runs *ended = context;
    *APPEND(ended->stubs, ended->n_stubs) = (struct stub){xstrdup(name), key, end_us};
}

static void evict(struct ended_runs *ended, struct entry *entry)
{
    const struct run *run = entry->run;
    ended->horizon_us = MAX(ended->horizon_us, run_last_us(run));
    if (run->scope == SCOPE_SYSTEM && (entry->may_resume || entry->has_cgroups)) {
        drop_stubs(ended, run->key, ended->horizon_us - ENDED_RUN_OPEN_US);
        add_stub(ended, entry->alias ? entry->alias : run->id, run->key, run_last_us(run));
    }
    remove_entry(ended, entry);
}

static struct entry *remember(struct ended_runs *ended, const struct job *job)
{
    struct entry *entry = find_entry(ended, job->run->key);
    if (!entry)
        entry = APPEND(ended->entries, ended->count);
    run_free(entry->run);
    entry->run = run_copy(job->run, RUN_ALL_PARTS);
    replace_string(&entry->alias, job->alias);
    if (job->run->parts & RUN_STEPS || job->had_end_hook)
        entry->may_resume = job_may_resume(job);
    entry->has_cgroups = job->n_cgroups > 0;
    return entry;
}

void ended_runs_put(struct ended_runs *ended, struct job *job, int64_t end_ns, bool pinned)
{
    resume_state_write(job);
    struct entry *entry = remember(ended, job);
    entry->end_ns = end_ns ? end_ns : entry->end_ns;
    entry->ticket = UNFLUSHED;
    entry->pinned |= pinned;
    writer_put_run(ended->writer, run_copy(job->run, RUN_ALL_PARTS));
}

void ended_runs_unpin(struct ended_runs *ended, int64_t key)
{
    struct entry *entry = find_entry(ended, key);
    if (entry)
        entry->pinned = false;
}

/* Users' runs go first once they have a quarter of the room, so that a user cannot push the
 * scheduler's runs out of /metrics. */
static struct entry *next_to_evict(const struct ended_runs *ended, uint64_t committed)
{
    struct entry *oldest = NULL, *oldest_users = NULL;
    size_t users = 0;
    for (size_t i = ended->count; i-- > 0;) {
        struct entry *entry = &ended->entries[i];
        bool by_user = entry->run->scope != SCOPE_SYSTEM;
        users += by_user;
        if (ended->count > CACHE_LIMIT || (entry->ticket <= committed && !entry->pinned)) {
            oldest = entry;
            oldest_users = by_user ? entry : oldest_users;
        }
    }
    return users > CACHE_SIZE / 4 ? oldest_users : oldest;
}

void ended_runs_flushed(struct ended_runs *ended, uint64_t ticket, bool keep)
{
    uint64_t committed = writer_committed(ended->writer);
    for (size_t i = 0; i < ended->count; i++) {
        struct entry *entry = &ended->entries[i];
        entry->ticket = entry->ticket == UNFLUSHED ? ticket : entry->ticket;
        bool needs_parts = entry->may_resume && i + WITH_PARTS >= ended->count;
        if (entry->run->parts && !needs_parts && !keep && entry->ticket <= committed)
            run_drop_parts(entry->run, RUN_ALL_PARTS);
    }
    for (struct entry *entry; ended->count > (keep ? CACHE_LIMIT : CACHE_SIZE) &&
                              (entry = next_to_evict(ended, committed));)
        evict(ended, entry);
}

void ended_runs_forget(struct ended_runs *ended, int64_t key)
{
    struct entry *entry = find_entry(ended, key);
    if (entry)
        remove_entry(ended, entry);
    drop_stubs(ended, key, 0);
}

static bool is_wanted_name(const struct run_search *search, const char *name)
{
    return name && (streq(name, search->id) || streq(name, search->alias));
}

static bool fits(const struct run_search *search, const struct run *run, const char *alias)
{
    if (run->scope != search->scope ||
        !(is_wanted_name(search, run->id) || streq(alias, search->id)))
        return false;
    if (search->kind == SEARCH_COVERING)
        return search->time_us <= run_last_us(run);
    return !search->time_us || run->start_us <= search->time_us;
}

bool run_search_fits(const struct run_search *search, const struct job *job)
{
    return fits(search, job->run, job->alias);
}

static const struct run *better(const struct run_search *search, const struct run *best,
                                const struct run *other)
{
    if (!best)
        return other;
    /* Without a time to go by, keys give the order even if the wall clock was set back. */
    bool later = search->time_us ? other->start_us > best->start_us : other->key > best->key;
    return later == (search->kind != SEARCH_COVERING) ? other : best;
}

/* The key of the latest run of that name that has left memory and may be needed; or 0. */
static int64_t stub_key(const struct ended_runs *ended, const struct run_search *search)
{
    int64_t key = 0;
    for (size_t i = 0; search->scope == SCOPE_SYSTEM && i < ended->n_stubs; i++)
        if (is_wanted_name(search, ended->stubs[i].name))
            key = MAX(key, ended->stubs[i].key);
    return key;
}

static bool lacks_parts(const struct ended_runs *ended, const struct run *run)
{
    return run->parts != RUN_ALL_PARTS && find_entry(ended, run->key)->may_resume;
}

/* Whether the database may have a better answer than `best`, which is memory's. */
static bool needs_database(const struct ended_runs *ended, const struct run_search *search,
                           const struct run *best)
{
    switch (search->kind) {
    case SEARCH_COVERING:
        return search->time_us <= ended->horizon_us;
    case SEARCH_LATEST:
        return !best || run_last_us(best) <= ended->horizon_us;
    default:
        return stub_key(ended, search) > (best ? best->key : 0) ||
               (best && lacks_parts(ended, best));
    }
}

int ended_runs_find(const struct ended_runs *ended, const struct run_search *search,
                    struct job **job)
{
    const struct run *best = NULL;
    for (size_t i = 0; i < ended->count; i++)
        if (fits(search, ended->entries[i].run, ended->entries[i].alias))
            best = better(search, best, ended->entries[i].run);
    if (!search->loaded && needs_database(ended, search, best))
        return -EAGAIN;

    const struct run *twin = NULL;
    for (size_t i = 0; i < search->stored.count; i++) {
        const struct run *run = search->stored.runs[i];
        if (best && best->key == run->key)
            twin = run;
        else if (run->state != RUN_RUNNING && !find_entry(ended, run->key) &&
                 fits(search, run, search->id))
            best = better(search, best, run);
    }
    if (!best)
        return -ENOENT;
    struct run *run = run_copy(best, RUN_ALL_PARTS);
    if (twin && twin->key == run->key) {
        AUTO_RUN struct run *parts = run_copy(twin, RUN_ALL_PARTS & ~run->parts);
        run_take_parts(run, parts);
    }
    *job = resume_state_read(run, NULL);
    return 0;
}

static int load_one(sqlite3 *db, const struct load *load, struct error *error)
{
    struct run_search *search = load->search;
    unsigned parts = search->kind == SEARCH_BY_CGROUP ? RUN_ALL_PARTS : 0;
    int result = load->key ? local_runs_add(db, load->key, parts, &search->stored, error) : 0;
    const char *const names[] = {search->id, search->alias};
    for (size_t i = 0; result == 0 && i < ARRAY_LEN(names); i++)
        if (names[i])
            result = local_runs_add_near(db, search->scope, names[i], search->time_us, parts,
                                         &search->stored, error);
    return result;
}

static void load_all(struct work *work)
{
    const struct ended_runs *ended = (struct ended_runs *)work;
    AUTO_BORROWED struct borrowed reader = {writer_readers(ended->writer)};
    struct error error;
    int result = read_pool_borrow(reader.pool, &reader.db, &error);
    for (size_t i = 0; result == 0 && i < ended->n_loads; i++)
        result = load_one(reader.db, &ended->loads[i], &error);
    if (result < 0)
        log_printf("cannot look for earlier runs of the job %s: %s", ended->loads->search->id,
                   error.text);
}

static void finish_loading(struct work *work)
{
    struct ended_runs *ended = (struct ended_runs *)work;
    for (size_t i = 0; i < ended->n_loads; i++) {
        ended->loads[i].search->loading = false;
        ended->loads[i].search->loaded = true;
    }
    free(TAKE(ended->loads));
    ended->done(ended->context);
}

void ended_runs_load(struct ended_runs *ended, struct run_search **searches, size_t count,
                     void (*done)(void *context), void *context)
{
    ended->loads = xcalloc(count, sizeof(*ended->loads));
    ended->n_loads = count;
    for (size_t i = 0; i < count; i++) {
        /* A run is stored under its id, which a cgroup that is named by the alias does not tell. */
        int64_t key = stub_key(ended, searches[i]);
        for (size_t k = 0; k < ended->count; k++)
            if (fits(searches[i], ended->entries[k].run, ended->entries[k].alias))
                key = MAX(key, ended->entries[k].run->key);
        searches[i]->loading = true;
        ended->loads[i] = (struct load){searches[i], key};
    }
    free(searches);
    ended->done = done;
    ended->context = context;
    worker_submit(ended->worker, &ended->work);
}

const struct run *ended_runs_get(const struct ended_runs *ended, int64_t key)
{
    const struct entry *entry = find_entry(ended, key);
    return entry ? entry->run : NULL;
}

void ended_runs_visit(const struct ended_runs *ended, int64_t since_ns,
                      void (*visit)(const struct run *run, void *context), void *context)
{
    uint64_t committed = writer_committed(ended->writer);
    int64_t pruned_us = writer_pruned_before(ended->writer);
    for (size_t i = 0; i < ended->count; i++) {
        const struct entry *entry = &ended->entries[i];
        bool pruned = run_last_us(entry->run) < pruned_us;
        if ((entry->end_ns && entry->end_ns > since_ns && !pruned) || entry->ticket > committed)
            visit(entry->run, context);
    }
}

int ended_runs_restore(struct ended_runs *ended, int64_t now_us, struct run_list *running,
                       int64_t *last_key, struct error *error)
{
    AUTO_BORROWED struct borrowed reader = {writer_readers(ended->writer)};
    ended->horizon_us = now_us;
    int result = read_pool_borrow(reader.pool, &reader.db, error);
    sqlite3 *db = reader.db;
    if (result == 0)
        result = runs_highest_key(db, last_key, error);
    if (result == 0)
        result = runs_load_latest(db, 0, running, error);
    if (result == 0)
        checkpoint_catch_up(db, running);
    if (result == 0)
        result =
            local_runs_visit_open_ended(db, now_us - ENDED_RUN_OPEN_US, add_stub, ended, error);
    return result;
}

struct ended_runs *ended_runs_new(struct writer *writer, struct mailbox *mailbox)
{
    struct ended_runs *ended = xcalloc(1, sizeof(*ended));
    *ended = (struct ended_runs){{load_all, finish_loading}, worker_new(mailbox), writer};
    return ended;
}

bool ended_runs_idle(const struct ended_runs *ended)
{
    return worker_idle(ended->worker);
}

void ended_runs_free(struct ended_runs *ended)
{
    worker_free(ended->worker);
    while (ended->count)
        remove_entry(ended, &ended->entries[ended->count - 1]);
    drop_stubs(ended, 0, INT64_MAX);
    free(ended->entries);
    free(ended->stubs);
    free(ended);
}
