/* The one writer of the database: a thread behind a bounded queue. No call here waits for the
 * disk, except open, close and writer_wait(). What cannot be written is kept, within bounds, and
 * tried again. */
#pragma once

#include <sqlite3.h>

#include "lib/samples/sample.h"
#include "lib/util/error.h"

struct writer;

struct retention {
    int64_t full_ns;    /* full-resolution samples */
    int64_t minutes_ns; /* one-minute samples */
    int64_t max_bytes;  /* of both together */
};

struct writer_status {
    bool failing;
    char reason[256];         /* why it is failing */
    char set_aside[256];      /* where a corrupt database was moved, if one was */
    uint64_t dropped_samples; /* since the start */
    uint64_t dropped_runs;
    int64_t queued_bytes;
    int64_t database_bytes, sample_bytes;
    int64_t oldest_full_us, oldest_minute_us; /* 0 where there is none */
};

/* Creates or migrates the database, takes its lock and starts the thread. `log` gets one line
 * for each change of fortune, on any thread. */
int writer_open(const char *path, const struct retention *retention, void (*log)(const char *line),
                struct writer **writer, struct error *error);

/* Writes what is queued, as far as the disk allows, and stops. */
void writer_close(struct writer *writer);

void writer_set_retention(struct writer *writer, const struct retention *retention);

/* Copies the sample. For the sampler's thread alone: it allocates only when the number of tracks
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

/* For a reader that met -EUCLEAN: has the writer check the file, and set it aside if it is corrupt.
 * Does not wait. */
void writer_verify(struct writer *writer);

/* Whether the last attempt to write failed. */
bool writer_failing(struct writer *writer);

void writer_status(struct writer *writer, struct writer_status *status);
