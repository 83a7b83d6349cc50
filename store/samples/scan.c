#include "store/samples/scan.h"

#define WANTED                                                                                     \
    " id >= ?1 AND (id % 128 BETWEEN ?4 AND ?5 OR id % 128 < ?6) AND last_us >= ?2 AND first_us "  \
    "<= ?3"
#define PLAN(condition)                                                                            \
    "SELECT id, header FROM main.blocks WHERE" condition WANTED                                    \
    " UNION ALL SELECT id, header FROM main.staged WHERE" WANTED

enum { BY_CLOCK, BY_TIME, BY_JOB };
static const char *const plans[] = {
    [BY_CLOCK] = PLAN(""),
    [BY_TIME] =
        PLAN(" id IN (SELECT id FROM main.blocks INDEXED BY blocks_by_time WHERE" WANTED ") AND"),
    [BY_JOB] = PLAN(" id IN (SELECT block FROM main.block_jobs WHERE job_id = ?7) AND"),
};

static int damaged(const struct scan *scan, struct error *error)
{
    return FAIL(error, EBADMSG, "the block of samples with id %lld is damaged",
                (long long)scan->id);
}

int scan_start(struct scan *scan, sqlite3 *db, const struct scan_filter *filter,
               struct error *error)
{
    int plan = filter->after_clock_us ? BY_CLOCK : filter->job_id ? BY_JOB : BY_TIME;
    if (plan != scan->plan)
        sqlite3_finalize(TAKE(scan->list));
    scan->db = db;
    scan->plan = plan;
    if (!scan->list && sqlite3_prepare_v2(db, plans[plan], -1, &scan->list, NULL))
        return db_failure(db, error);
    sqlite3_reset(scan->list);
    const int64_t bounds[] = {block_id(filter->after_clock_us + 1, 0),
                              filter->from_us,
                              filter->until_us,
                              filter->first_shard,
                              filter->last_shard,
                              filter->with_cohorts};
    for (int i = 0; i < (int)ARRAY_LEN(bounds); i++)
        sqlite3_bind_int64(scan->list, i + 1, bounds[i]);
    if (plan == BY_JOB)
        sqlite3_bind_text(scan->list, 7, filter->job_id, -1, SQLITE_STATIC);
    return 0;
}

int scan_next(struct scan *scan, struct error *error)
{
    sqlite3_reset(scan->fetch);
    scan->fetched = false;
    spreader_release(&scan->spreader);
    int step = sqlite3_step(scan->list);
    if (step != SQLITE_ROW)
        return step == SQLITE_DONE ? 0 : db_failure(scan->db, error);
    scan->id = sqlite3_column_int64(scan->list, 0);
    const void *header = sqlite3_column_blob(scan->list, 1);
    size_t size = (size_t)sqlite3_column_bytes(scan->list, 1);
    return block_open(&scan->block, header, size) ? 1 : damaged(scan, error);
}

int scan_next_series(struct scan *scan, struct error *error)
{
    if (spreader_next(&scan->spreader, &scan->block))
        return 1;
    return scan->block.rest.bad ? damaged(scan, error) : 0;
}

int scan_decode(struct scan *scan, int64_t *items, struct error *error)
{
    if (!scan->fetch && sqlite3_prepare_v2(scan->db,
                                           "SELECT data FROM main.blocks WHERE id = ?1 UNION ALL "
                                           "SELECT data FROM main.staged WHERE id = ?1",
                                           -1, &scan->fetch, NULL))
        return db_failure(scan->db, error);
    if (!scan->fetched) {
        sqlite3_bind_int64(scan->fetch, 1, scan->id);
        if (sqlite3_step(scan->fetch) != SQLITE_ROW)
            return db_failure(scan->db, error);
        scan->fetched = true;
    }
    const void *data = sqlite3_column_blob(scan->fetch, 0);
    size_t size = (size_t)sqlite3_column_bytes(scan->fetch, 0);
    return spreader_decode(&scan->spreader, &scan->block, data, size, items) ? 0
                                                                             : damaged(scan, error);
}

void scan_release(struct scan *scan)
{
    sqlite3_finalize(scan->list);
    sqlite3_finalize(scan->fetch);
    block_release(&scan->block);
    spreader_release(&scan->spreader);
    *scan = (struct scan){0};
}
