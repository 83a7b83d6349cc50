#include "store/runs/matches.h"

#include "lib/util/alloc.h"
#include "store/runs/sql.h"

void matches_add(struct matches *matches, const struct run *run)
{
    *APPEND(matches->items, matches->count) = (struct match){run->key,
                                                             run->start_us,
                                                             run->uid,
                                                             run->number,
                                                             run->array_task_id,
                                                             run->exit_code,
                                                             run->state,
                                                             run->outcome,
                                                             run->runtime_s,
                                                             run->cpu_s,
                                                             run->peak_memory_bytes,
                                                             xstrdup(run->id),
                                                             xstrdup(run->cluster),
                                                             xstrdup(run->host)};
}

static void match_release(struct match *match)
{
    free(match->id);
    free(match->cluster);
    free(match->host);
}

void matches_release(struct matches *matches)
{
    for (size_t i = 0; i < matches->count; i++)
        match_release(&matches->items[i]);
    free(matches->items);
    *matches = (struct matches){0};
}

void matches_keep(struct matches *matches, bool (*keep)(const struct match *, const void *context),
                  const void *context)
{
    size_t kept = 0;
    /* Nothing is freed until the end, since `context` may point into any of them. */
    for (size_t i = 0; i < matches->count; i++) {
        struct match match = matches->items[i];
        if (!keep(&match, context))
            continue;
        matches->items[i] = matches->items[kept];
        matches->items[kept++] = match;
    }
    while (matches->count > kept)
        match_release(&matches->items[--matches->count]);
}

#define MATCHING(index, terms)                                                                     \
    "SELECT key, start_us, uid, number, array_task_id, exit_code, state, outcome, runtime_s, "     \
    "cpu_s, peak_memory_bytes, job_id, cluster, host FROM runs INDEXED BY " index                  \
    " WHERE part_of IS NULL AND scope IS NULL AND (?4 IS NULL OR uid = ?4) AND " terms

int matches_load(sqlite3 *db, const struct spelling *spelling, int64_t uid, struct matches *matches,
                 struct error *error)
{
    static const char *const queries[] = {
        [SPELLING_ID] = MATCHING("runs_by_id", "job_id = ?1"),
        /* The slash follows the dot in ASCII. */
        [SPELLING_PREFIX] = MATCHING("runs_by_id", "job_id >= ?1 || '.' AND job_id < ?1 || '/'"),
        [SPELLING_ARRAY] =
            MATCHING("runs_by_array", "array_job_id = ?1 AND array_task_id BETWEEN ?2 AND ?3"),
        [SPELLING_HET_JOB] = MATCHING("runs_by_het_job", "het_job_id = ?1 AND het_job_offset = ?2"),
    };
    AUTO_STATEMENT sqlite3_stmt *row =
        sql_query(db, queries[spelling->kind], "tiik", spelling->text, spelling->index,
                  spelling->index == -1 ? INT64_MAX : spelling->index, uid);
    int r;
    while ((r = sql_step(db, row, error)) > 0)
        *APPEND(matches->items, matches->count) =
            (struct match){sqlite3_column_int64(row, 0),
                           sqlite3_column_int64(row, 1),
                           sql_known(row, 2),
                           sql_known(row, 3),
                           sql_known(row, 4),
                           sql_known(row, 5),
                           sql_choice(row, 6, run_state_names),
                           sql_choice(row, 7, run_outcome_names),
                           sql_figure(row, 8),
                           sql_figure(row, 9),
                           sql_figure(row, 10),
                           xstrdup(sql_text(row, 11)),
                           xstrdup(sql_text(row, 12)),
                           xstrdup(sql_text(row, 13))};
    return r;
}
