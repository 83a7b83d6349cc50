/* The writer's side of samples: staging, minutes, compaction and retention. Every function that
 * takes a connection works inside the caller's transaction. */
#pragma once

#include "lib/samples/ticks.h"
#include "store/db.h"
#include "store/writer.h"

/* What is remembered between transactions, to spare them queries. All of it can be read from the
 * database again. Start with a zeroed one. Clocks are the sample clock of schema/002_samples.sql.
 */
struct samples {
    bool loaded;
    int64_t clock_us;  /* at the end of the newest block */
    int64_t closed_us; /* at the end of the last complete minute; later blocks are of one minute: */
    int64_t open_minute;

    bool measured;       /* the rest was measured at the last upkeep */
    int64_t upkeep_us;   /* the clock then */
    int64_t added_bytes; /* since then */
    int64_t block_bytes, minute_bytes;
    int64_t oldest_full_us, oldest_minute_us;

    uint64_t short_minutes; /* as in struct writer_status, since the last report */
};

/* Stages the ticks, and writes the rows of each minute that they complete; with `show_minute`,
 * those of the open minute too. */
int samples_write(struct samples *samples, sqlite3 *db, struct ticks *ticks, bool show_minute,
                  struct error *error);

bool samples_need_upkeep(const struct samples *samples, const struct retention *retention);

/* Takes one short step of retention or compaction; returns 1 if more are due. When `closing`, it
 * leaves nothing staged and gives free pages back. */
int samples_keep_up(struct samples *samples, sqlite3 *db, const struct retention *retention,
                    bool closing, struct error *error);

/* Fills in the sizes and the oldest times. */
void samples_report(struct samples *samples, struct writer_status *status);

/* To be called when a transaction is rolled back. */
void samples_forget(struct samples *samples);

/* The rest is for this folder. */

/* Adds a block to `staged` or `blocks`; returns what it counts for under the size cap. */
int64_t samples_insert(sqlite3 *db, bool staged, int64_t id, const struct block_maker *block,
                       struct error *error);

/* Writes the rows of the open minute, in place of any that it had, and with `close` ends it. */
int minutes_write(struct samples *samples, sqlite3 *db, bool close, struct error *error);

/* Each returns 1 if it did something. Retention needs `block_bytes` and `minute_bytes` fresh. */
int compact_step(const struct samples *samples, sqlite3 *db, int64_t cap_bytes, bool all,
                 struct error *error);
int retention_step(struct samples *samples, sqlite3 *db, const struct retention *retention,
                   struct error *error);
