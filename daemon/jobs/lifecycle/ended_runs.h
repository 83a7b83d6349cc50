/* The one way to find a run that has ended, wherever it is. Memory has the latest few and all that
 * the writer has yet to commit, so whatever memory lacks is in the database. That is read on a
 * thread of its own. For the event loop's thread. */
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/loop/mailbox.h"
#include "store/writer.h"

/* For so long after its end, a run can get another step or its end hook. */
#define ENDED_RUN_OPEN_US (24 * 3600 * US_PER_S)

struct ended_runs;

struct run_search {
    enum search_kind {
        SEARCH_LATEST,    /* the last to start by `time_us`, or with 0 the last of all */
        SEARCH_COVERING,  /* the first that had not ended by `time_us` */
        SEARCH_BY_CGROUP, /* the last, with its parts, if a cgroup's event can concern it */
    } kind;
    int64_t scope;
    const char *id, *alias; /* either may be the run's id or its alias; `alias` may be NULL */
    int64_t time_us;

    /* What ended_runs_load() found. The search's owner releases the list. */
    bool loading, loaded;
    struct run_list stored;
};

struct ended_runs *ended_runs_new(struct writer *writer, struct mailbox *mailbox);

/* Only when idle. */
void ended_runs_free(struct ended_runs *ended);
bool ended_runs_idle(const struct ended_runs *ended);

/* At the start: reads the database on this thread. Gives the runs that it has as running, with all
 * their parts, and the highest key in use. */
int ended_runs_restore(struct ended_runs *ended, int64_t now_us, struct run_list *running,
                       int64_t *last_key, struct error *error);

/* Queues the ended job's run for the database, in place of any earlier version, and keeps a copy.
 * `end_ns` is 0 unless it has just ended. With `pinned` it stays in memory until it is unpinned. */
void ended_runs_put(struct ended_runs *ended, struct job *job, int64_t end_ns, bool pinned);
void ended_runs_unpin(struct ended_runs *ended, int64_t key);

/* After the writer was flushed: all that was put is stored once that ticket is committed. With
 * `keep`, runs stay in memory although they are stored, as they must while a search is loaded. */
void ended_runs_flushed(struct ended_runs *ended, uint64_t ticket, bool keep);

/* For a run that is going on again. */
void ended_runs_forget(struct ended_runs *ended, int64_t key);

/* Whether the job's names, scope and times fit the search. */
bool run_search_fits(const struct run_search *search, const struct job *job);

/* Gives a new JOB_ENDED job for the run. -ENOENT if there is none; -EAGAIN if only the database can
 * tell, and the search has not been loaded. */
int ended_runs_find(const struct ended_runs *ended, const struct run_search *search,
                    struct job **job);

/* Reads what the database has for each search, and then calls `done` on this thread. Takes the
 * array. A database that cannot be read counts as empty. One call at a time. */
void ended_runs_load(struct ended_runs *ended, struct run_search **searches, size_t count,
                     void (*done)(void *context), void *context);

/* The run of that key if it is in memory, or NULL. It may lack its parts. */
const struct run *ended_runs_get(const struct ended_runs *ended, int64_t key);

/* Calls `visit` with each run that ended since then, or that the database may lack. */
void ended_runs_visit(const struct ended_runs *ended, int64_t since_ns,
                      void (*visit)(const struct run *run, void *context), void *context);

/* The last moment at which it is known to have run. */
int64_t run_last_us(const struct run *run);
