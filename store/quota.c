#include "store/quota.h"

#include "lib/util/alloc.h"
#include "lib/util/clock.h"
#include "lib/util/timefmt.h"
#include "store/runs/runs.h"

#define DAY_US (86400 * US_PER_S)

struct user_usage {
    int64_t uid, since_us, bytes;
};

static int64_t now_us(void)
{
    return clock_ns(CLOCK_REALTIME) / NS_PER_US;
}

static int charge(sqlite3 *db, int64_t uid, int64_t bytes, struct error *error)
{
    /* A day that lies ahead is from before the clock was set back. */
    int result =
        db_integers(db, "DELETE FROM user_usage WHERE since_us NOT BETWEEN ?1 - ?2 AND ?1 + ?2",
                    (int64_t[]){now_us(), DAY_US}, 2, error);
    if (result < 0)
        return result;
    return db_integers(db,
                       "INSERT INTO user_usage VALUES (?1, ?2, max(?3, 0)) "
                       "ON CONFLICT (uid) DO UPDATE SET bytes = max(bytes + ?3, 0)",
                       (int64_t[]){uid, now_us(), bytes}, 3, error);
}

int quota_put_run(sqlite3 *db, const struct run *run, struct error *error)
{
    if (run->scope == SCOPE_SYSTEM)
        return runs_put(db, run, error);
    struct db_size before, after;
    int result;
    if ((result = db_get_size(db, &before, error)) < 0 || (result = runs_put(db, run, error)) < 0 ||
        (result = db_get_size(db, &after, error)) < 0)
        return result;
    int64_t grown = (after.bytes - after.free_bytes) - (before.bytes - before.free_bytes);
    return grown ? charge(db, run->scope, grown, error) : 0;
}

int quota_load(sqlite3 *db, struct quota_usage *usage, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *select =
        db_prepare(db, "SELECT uid, since_us, bytes FROM user_usage");
    quota_release(usage);
    int step = SQLITE_ERROR;
    while (select && (step = sqlite3_step(select)) == SQLITE_ROW)
        *APPEND(usage->users, usage->count) =
            (struct user_usage){sqlite3_column_int64(select, 0), sqlite3_column_int64(select, 1),
                                sqlite3_column_int64(select, 2)};
    return step == SQLITE_DONE ? 0 : db_failure(db, error);
}

void quota_release(struct quota_usage *usage)
{
    free(usage->users);
    *usage = (struct quota_usage){0};
}

int quota_check(const struct quota_usage *usage, int64_t uid, int64_t quota_bytes,
                struct error *error)
{
    if (quota_bytes == 0)
        return FAIL(error, EDQUOT, "users may store no runs of their own here (user-quota is 0)");
    for (size_t i = 0; quota_bytes > 0 && i < usage->count; i++) {
        const struct user_usage *user = &usage->users[i];
        if (user->uid == uid && user->bytes >= quota_bytes &&
            llabs(now_us() - user->since_us) < DAY_US)
            return FAIL(error, EDQUOT,
                        "your own runs have used up their disk quota of %g MiB a day "
                        "(user-quota); it frees up at %s",
                        (double)quota_bytes / (1 << 20), time_format(user->since_us + DAY_US).text);
    }
    return 0;
}
