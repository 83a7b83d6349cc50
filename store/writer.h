/* The one writer of the database: a thread behind a bounded queue. No call here waits for the
 * disk, except open, close and writer_wait(). What cannot be written is kept, within bounds, and
 * tried again. */
#pragma once

#include <sqlite3.h>

#include "lib/samples/sample.h"
#include "store/read_pool.h"

struct writer;

struct retention {
    int64_t full_ns;          /* full-resolution samples */
    int64_t minutes_ns;       /* one-minute samples */
    int64_t max_bytes;        /* of both together */
    int64_t reserve_bytes;    /* of free space, below which only the scheduler's runs are stored; -1
                                 to go by the disk's size */
    int64_t user_quota_bytes; /* of a user's own runs in a day; -1 for no limit */
};

struct disk_space {
    int64_t database_bytes; /* with its -wal and -shm files */
    int64_t free_bytes;     /* -1 where the file system does not say */
    int64_t reserve_bytes;
    bool low;
};

#define LOW_SPACE_REASON                                                                           \
    "the disk is nearly full, so samples, imports and users' own runs are not stored"

struct writer_status {
    const char *path; /* absolute; it lasts until writer_close() */
    bool failing;
    char reason[256];         /* why it is failing */
    char set_aside[256];      /* where a corrupt database was moved, if one was */
    char notice[512];         /* what was last done to the files from outside, if anything */
    uint64_t dropped_samples; /* since the start */
    uint64_t dropped_runs;
    uint64_t short_minutes; /* that lack a damaged block, or events past the limit of columns */
    int64_t queued_bytes;
    int64_t sample_bytes;
    struct disk_space space;
    int64_t oldest_full_us, oldest_minute_us; /* 0 where there is none */
};

/* Creates or migrates the database, takes its lock and starts the thread. `log` gets a line,
 * on any thread, when writing fails or resumes and when something happens to the files. */
int writer_open(const char *path, const struct retention *retention, void (*log)(const char *line),
                struct writer **writer, struct error *error);

/* Writes what is queued, as far as the disk allows, and stops. */
void writer_close(struct writer *writer);

/* The connections through which this process must read the database, until writer_close(). */
struct read_pool *writer_readers(const struct writer *writer);

void writer_set_retention(struct writer *writer, const struct retention *retention);

/* Makes that file now, and again whenever the start or the end of a run has been committed. NULL
 * for none. */
void writer_set_wakeup_file(struct writer *writer, const char *path);

/* For a site: after each flush of samples, does site_keep_up(). The time for which this daemon was
 * down does not count as its nodes' silence. 0 for none. */
void writer_set_node_timeout(struct writer *writer, int64_t timeout_ns);

/* Copies the sample. For the sampler's thread alone: it allocates only when the number of series
 * outgrows its buffers, and wakes the writer only when they are half full or a run has ended. */
void writer_add_sample(struct writer *writer, const struct sample *sample);

/* Takes the run, to be stored under its key in place of any earlier version; parts that it lacks
 * stay as they are. Does not wake the writer. Ticks count towards the span of a run's series from
 * when it is put as running until it is put as ended. */
void writer_put_run(struct writer *writer, struct run *run);

/* Queues a small named text, such as the idle power or the bandwidth matrix. NULL deletes it. */
void writer_put_document(struct writer *writer, const char *name, const char *text);

/* Wakes the writer to commit all that is queued, as one transaction, and returns its ticket.
 * Tickets grow. With `samples` false, samples stay queued. */
uint64_t writer_flush(struct writer *writer, bool samples);

/* The highest ticket that is committed. */
uint64_t writer_committed(struct writer *writer);

/* Whether the ticket was committed in time. Returns at once while the writer is failing. */
bool writer_wait(struct writer *writer, uint64_t ticket, int64_t timeout_ns);

typedef int writer_work(sqlite3 *db, void *context, struct error *error);

/* Runs `work` on the writer's thread, in a transaction of its own, and waits for it: for imports.
 * Returns its result; -EBUSY, with the reason, if it could not be started or committed. */
int writer_call(struct writer *writer, writer_work *work, void *context, struct error *error);

/* The same for one step of work that makes room, which may run however full the disk is. A step
 * gives 1 if more follow, and after the last the -wal file is emptied. */
int writer_call_freeing(struct writer *writer, writer_work *work, void *context,
                        struct error *error);

/* Runs that ended before that time may have been pruned, so the database's version of them holds,
 * and not a copy in memory. 0 until a prune has said otherwise. */
void writer_note_pruning(struct writer *writer, int64_t before_us);
int64_t writer_pruned_before(struct writer *writer);

/* Whether that ordinary user may add a run of their own. Never waits for the disk. Fails with
 * -EDQUOT past their quota, and with -EBUSY while the remaining room is kept for the scheduler. */
int writer_admit_user(struct writer *writer, int64_t uid, struct error *error);

/* For a reader that met -EUCLEAN: has the writer check the file, and set it aside if it is corrupt.
 * Does not wait. */
void writer_verify(struct writer *writer);

/* Whether the last attempt to write failed. */
bool writer_failing(struct writer *writer);

void writer_status(struct writer *writer, struct writer_status *status);
