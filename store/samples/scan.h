/* Reads the blocks that may hold what is asked for, compacted ones first, each kind oldest first.
 */
#pragma once

#include "store/sqlite.h"

#include "lib/samples/spread.h"
#include "store/db.h"

static inline int64_t block_id(int64_t clock_us, int shard)
{
    return clock_us * SHARD_LIMIT + shard;
}

static inline int64_t block_clock(int64_t id)
{
    return id / SHARD_LIMIT;
}

/* All bounds are inclusive. */
struct scan_filter {
    int64_t after_clock_us; /* but for this one */
    int64_t from_us, until_us;
    int first_shard, last_shard;
    const char *job_id; /* or NULL; must outlast the scan */
    bool with_cohorts;  /* shard 0 too, which has them whatever their CPUs */
};
#define SCAN_EVERYTHING ((struct scan_filter){0, INT64_MIN, INT64_MAX, 0, SHARD_LIMIT - 1})

/* Start with a zeroed one; it can be started many times on one connection. */
struct scan {
    sqlite3 *db;
    sqlite3_stmt *list, *fetch;
    int plan;
    int64_t id;
    bool fetched;
    struct block block; /* opened by scan_next() */
    struct spreader spreader;
};

int scan_start(struct scan *scan, sqlite3 *db, const struct scan_filter *filter,
               struct error *error);

/* 1 with the next block, 0 at the end. After -EBADMSG, for a damaged block, it can go on. */
int scan_next(struct scan *scan, struct error *error);

/* spreader_next(), with -EBADMSG for damage. */
int scan_next_series(struct scan *scan, struct error *error);

/* spreader_decode(); the block's data is read when it is first needed. */
int scan_decode(struct scan *scan, int64_t *items, struct error *error);

void scan_release(struct scan *scan);
#define AUTO_SCAN __attribute__((cleanup(scan_release)))
