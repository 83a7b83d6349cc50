#include "store/runs/consumption_rows.h"

#include "store/runs/sql.h"

#define LEVELS 3
#define LENGTH_CLASSES 31
#define END_OF_TIME_US (INT64_C(1) << 62)
#define EVERYONE (-1)

/* A merged run stands for the job, and its nodes' runs for the nodes. Any other run is both. */
enum { AS_JOB = 1, AS_NODE = 2 };

/* In the order of enum grouping. */
#define KEY_COLUMNS "account, \"partition\", user, app, host"
#define SAME_ROW "(owner, length_class, start_us, key) = (?, ?, ?, ?)"
#define SAME_SUM "(grouping, level, start_us, name) = (?, ?, ?, ?)"

/* 19 hours, 6 days and 51 days. */
static int64_t span_us(int level)
{
    return INT64_C(1) << (36 + 3 * level);
}

/* The longest run of a class: 72 minutes, and then twice as long each time. */
static int64_t longest_us(int64_t length_class)
{
    return INT64_C(1) << (32 + length_class);
}

static int64_t length_class_of(struct period span)
{
    int64_t length_class = 0;
    while (span.until_us - span.since_us > longest_us(length_class))
        length_class++;
    return length_class;
}

static int64_t roles_of(const struct run *run, const struct row_meta *meta)
{
    if (run->within)
        return 0;
    return (meta->part_of == -1) * AS_JOB | (meta->origin != ORIGIN_MERGED) * AS_NODE;
}

static int64_t role_for(enum grouping by)
{
    return by == BY_NODE ? AS_NODE : AS_JOB;
}

static int read_consumption(sqlite3_stmt *statement, int column, struct consumption *consumption,
                            struct error *error)
{
    const void *data = sqlite3_column_blob(statement, column);
    if (!consumption_decode(data, (size_t)sqlite3_column_bytes(statement, column), consumption))
        return FAIL(error, EIO, "a row of run_consumption or consumption_sums is damaged");
    return 0;
}

static int write_consumption(sqlite3 *db, sqlite3_stmt *statement, int parameter,
                             const struct consumption *consumption, struct error *error)
{
    AUTO_BUF struct buf data = {0};
    consumption_encode(consumption, &data);
    if (statement)
        sqlite3_bind_blob64(statement, parameter, data.data, data.length, SQLITE_STATIC);
    return sql_finish(db, statement, NULL, error);
}

static int change_sum(sqlite3 *db, const struct run_consumption *run, int64_t by, int level,
                      int sign, struct error *error)
{
#define QUERY_SUM(sql)                                                                             \
    sql_query(db, sql, "iiit", by, (int64_t)level, run->span.since_us & -span_us(level),           \
              run->keys[by])
    struct consumption sum = {0};
    sqlite3_stmt *select = QUERY_SUM("SELECT figures FROM consumption_sums WHERE " SAME_SUM);
    int r = sql_step(db, select, error);
    if (r > 0)
        r = read_consumption(select, 0, &sum, error);
    db_reset(select);
    if (r < 0)
        return r;
    consumption_add(&sum, &run->whole, sign);
    if (sum.runs <= 0)
        return sql_finish(db, QUERY_SUM("DELETE FROM consumption_sums WHERE " SAME_SUM), NULL,
                          error);
    return write_consumption(db, QUERY_SUM("REPLACE INTO consumption_sums VALUES (?, ?, ?, ?, ?)"),
                             5, &sum, error);
}

static int change_sums(sqlite3 *db, const struct run_consumption *run, int64_t roles, int sign,
                       struct error *error)
{
    int r = 0;
    for (int by = 0; by < GROUPING_COUNT; by++)
        for (int level = 0; r >= 0 && roles & role_for(by) && level < LEVELS; level++)
            r = change_sum(db, run, by, level, sign, error);
    return r;
}

static int put_row(sqlite3 *db, int64_t owner, int64_t key, const struct run_consumption *run,
                   int64_t roles, struct error *error)
{
    const char *const *keys = run->keys;
    sqlite3_stmt *statement =
        sql_query(db, "INSERT INTO run_consumption VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  "iiiiiittttt", owner, length_class_of(run->span), run->span.since_us, key,
                  run->span.until_us, roles, keys[0], keys[1], keys[2], keys[3], keys[4]);
    return write_consumption(db, statement, 12, &run->whole, error);
}

int consumption_rows_put(sqlite3 *db, const struct run *run, const struct row_meta *meta,
                         struct error *error)
{
    int64_t roles = roles_of(run, meta);
    if (run->state == RUN_RUNNING || !roles)
        return 0;
    struct run_consumption consumed;
    run_consumption(run, &consumed);
    int r = run->uid == -1 ? 0 : put_row(db, run->uid, run->key, &consumed, roles, error);
    if (r < 0 || run_is_claimed(run) ||
        (r = put_row(db, EVERYONE, run->key, &consumed, roles, error)) < 0)
        return r;
    return change_sums(db, &consumed, roles, 1, error);
}

static sqlite3_stmt *query_row(sqlite3 *db, const char *sql, int64_t owner, int64_t key,
                               struct period span)
{
    return sql_query(db, sql, "iiii", owner, length_class_of(span), span.since_us, key);
}

/* By the row, which says what went into the sums whatever the rules were then. */
static int subtract_row(sqlite3 *db, int64_t key, struct period span, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *row =
        query_row(db, "SELECT roles, figures, " KEY_COLUMNS " FROM run_consumption WHERE " SAME_ROW,
                  EVERYONE, key, span);
    struct run_consumption counted = {span};
    int r = sql_step(db, row, error);
    if (r <= 0 || (r = read_consumption(row, 1, &counted.whole, error)) < 0)
        return r;
    for (int by = 0; by < GROUPING_COUNT; by++)
        counted.keys[by] = sql_text(row, 2 + by);
    return change_sums(db, &counted, sqlite3_column_int64(row, 0), -1, error);
}

int consumption_rows_delete(sqlite3 *db, const struct run *run, struct error *error)
{
    struct run_consumption consumed;
    run_consumption(run, &consumed);
    int r = subtract_row(db, run->key, consumed.span, error);
    const int64_t owners[] = {EVERYONE, run->uid};
    for (size_t i = 0; r >= 0 && i < ARRAY_LEN(owners); i++)
        r = sql_finish(db,
                       query_row(db, "DELETE FROM run_consumption WHERE " SAME_ROW, owners[i],
                                 run->key, consumed.span),
                       NULL, error);
    return r;
}

void consumption_query_add(const struct consumption_query *query, const struct run *run,
                           const struct row_meta *meta)
{
    if (!(roles_of(run, meta) & role_for(query->by)) ||
        (query->uid == EVERYONE ? run_is_claimed(run) : run->uid != query->uid))
        return;
    struct run_consumption consumed;
    run_consumption(run, &consumed);
    for (size_t i = 0; i < query->n_periods; i++) {
        struct consumption part =
            consumption_within(&consumed.whole, consumed.span, query->periods[i]);
        consumption_add(consumption_tally_at(query->tallies[i], consumed.keys[query->by]), &part,
                        1);
    }
}

/* One period of a query. */
struct tallying {
    sqlite3 *db;
    const struct consumption_query *query;
    struct period period;
    struct consumption_tally *tally;
    struct error *error;
};

static int add_spans(const struct tallying *work, int level, int64_t since_us, int64_t until_us)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        sql_query(work->db,
                  "SELECT name, figures FROM consumption_sums "
                  "WHERE grouping = ? AND level = ? AND start_us >= ? AND start_us < ?",
                  "iiii", (int64_t)work->query->by, (int64_t)level, since_us, until_us);
    struct consumption sum;
    int r;
    while ((r = sql_step(work->db, statement, work->error)) > 0 &&
           (r = read_consumption(statement, 1, &sum, work->error)) >= 0)
        consumption_add(consumption_tally_at(work->tally, sql_text(statement, 0)), &sum, 1);
    return r;
}

/* The whole spans of that level within the period; it may end before it starts. */
static struct period whole_spans(struct period period, int level)
{
    return (struct period){(period.since_us + span_us(level) - 1) & -span_us(level),
                           period.until_us & -span_us(level)};
}

/* Adds in full the runs that started in `starts`, which is whole spans of that level. */
static int add_sums(const struct tallying *work, int level, struct period starts)
{
    struct period wider = whole_spans(starts, level + 1);
    if (level + 1 == LEVELS || wider.since_us >= wider.until_us)
        return add_spans(work, level, starts.since_us, starts.until_us);
    int r;
    if ((r = add_spans(work, level, starts.since_us, wider.since_us)) < 0 ||
        (r = add_spans(work, level, wider.until_us, starts.until_us)) < 0)
        return r;
    return add_sums(work, level + 1, wider);
}

/* Adds the period's part of the runs that started in `starts` and were still running at `edge_us`
 * or later. With `summed`, that takes the place of the whole which add_sums() added. */
static int add_rows(const struct tallying *work, struct period starts, int64_t edge_us, bool summed)
{
    enum grouping by = work->query->by;
    int r = 0;
    for (int64_t length_class = 0; r >= 0 && length_class < LENGTH_CLASSES; length_class++) {
        AUTO_STATEMENT sqlite3_stmt *row = sql_query(
            work->db,
            "SELECT start_us, end_us, figures, CASE ? WHEN 0 THEN account WHEN 1 THEN "
            "\"partition\" WHEN 2 THEN user WHEN 3 THEN app ELSE host END FROM run_consumption "
            "WHERE owner = ? AND length_class = ? AND start_us >= ? AND start_us < ? "
            "AND end_us > ? AND roles & ?",
            "iiiiiii", (int64_t)by, work->query->uid, length_class,
            MAX(starts.since_us, edge_us - longest_us(length_class)), starts.until_us, edge_us,
            role_for(by));
        struct consumption whole;
        while ((r = sql_step(work->db, row, work->error)) > 0 &&
               (r = read_consumption(row, 2, &whole, work->error)) >= 0) {
            struct period span = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
            struct consumption part = consumption_within(&whole, span, work->period);
            if (summed)
                consumption_add(&part, &whole, -1);
            consumption_add(consumption_tally_at(work->tally, sql_text(row, 3)), &part, 1);
        }
    }
    return r;
}

static int add_ended(const struct tallying *work)
{
    struct period period = work->period, summed = whole_spans(period, 0);
    if (period.since_us >= period.until_us)
        return 0;
    if (work->query->uid != EVERYONE || summed.since_us >= summed.until_us)
        return add_rows(work, (struct period){0, period.until_us}, period.since_us, false);
    int r;
    if ((r = add_rows(work, (struct period){0, summed.since_us}, period.since_us, false)) < 0 ||
        (r = add_sums(work, 0, summed)) < 0 ||
        (r = add_rows(work, summed, period.until_us, true)) < 0)
        return r;
    return add_rows(work, (struct period){summed.until_us, period.until_us}, period.since_us,
                    false);
}

/* The members that run_consumption() and run_is_claimed() read. */
static const char *const consumed_members[] = {
    "scope",      "host",         "uid",       "user",           "app",
    "within",     "claimed",      "account",   "partition",      "start_us",
    "runtime_s",  "cpu_count",    "nodes",     "limits",         "cpu_s",
    "measured_s", "energy_j",     "metered_s", "energy_total_j", "metered_total_s",
    "gpus",       "merged_nodes", NULL};

static void add_running(const struct run *run, const struct row_meta *meta, void *query)
{
    if (meta->origin != ORIGIN_LOCAL)
        consumption_query_add(query, run, meta);
}

int consumption_rows_tally(sqlite3 *db, const struct consumption_query *query, struct error *error)
{
    int r = rows_visit_running(db, query->uid, query->by == BY_NODE, consumed_members, add_running,
                               (void *)query, error);
    for (size_t i = 0; r >= 0 && i < query->n_periods; i++) {
        struct period period = {MIN(query->periods[i].since_us, END_OF_TIME_US),
                                MIN(query->periods[i].until_us, END_OF_TIME_US)};
        r = add_ended(&(struct tallying){db, query, period, query->tallies[i], error});
    }
    return MIN(r, 0);
}
