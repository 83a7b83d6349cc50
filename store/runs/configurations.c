#include "store/runs/configurations.h"

#include "lib/analysis/scaling.h"
#include "lib/runs/figures.h"
#include "lib/runs/merge.h"
#include "lib/util/alloc.h"
#include "store/runs/sql.h"

#define KEY_COLUMNS "app, owner, tags, ranks, threads, nodes, cpu_count"
#define SAME_KEY "(" KEY_COLUMNS ") = (?, ?, ?, ?, ?, ?, ?)"
#define KEY_PARAMETERS 7

/* A run's energy stands for its configuration where the meter saw this much of it. */
#define ENOUGH_METERED 0.9

static sqlite3_stmt *query_key(sqlite3 *db, const char *sql, const struct run *run, int64_t owner)
{
    return sql_query(db, sql, "titiiii", run->app, owner, run->tags ? run->tags : "", run->ranks,
                     run->threads, run->nodes, run->cpu_count);
}

bool same_configuration(const struct run *a, const struct run *b)
{
    return streq(a->app, b->app) && a->uid == b->uid && streq(a->tags, b->tags) &&
           a->ranks == b->ranks && a->threads == b->threads && a->nodes == b->nodes &&
           a->cpu_count == b->cpu_count;
}

int configurations_accept(sqlite3 *db, const struct run *run, struct error *error)
{
    bool failed = run->exit_code != 0 && run->exit_code != -1;
    if (run->state != RUN_FINISHED || failed || !run->app || !(run->runtime_s > 0))
        return 0;
    /* An allocation in which the application ran as jobs of its own is no further run of it. */
    sqlite3_stmt *statement =
        sql_query(db,
                  "SELECT 1 FROM runs INDEXED BY runs_nested WHERE within = ? AND app = ? "
                  "AND start_us BETWEEN ? AND ? AND key <> ?",
                  "ttiii", run->id, run->app, run->start_us, run->end_us, run->key);
    int r = sql_finish(db, statement, NULL, error);
    return r < 0 ? r : !r;
}

static int count_for(sqlite3 *db, const struct run *run, int64_t owner, int weight,
                     struct error *error)
{
#define ADD(column) ", " #column " = " #column " + excluded." #column
    sqlite3_stmt *statement = query_key(
        db,
        "INSERT INTO run_configurations VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?) "
        "ON CONFLICT (" KEY_COLUMNS ") DO UPDATE SET last_us = max(last_us, excluded.last_us)" //
        ADD(runs) ADD(runtime_s) ADD(runtime_squares) ADD(package_runs) ADD(package_j)         //
        ADD(dram_runs) ADD(dram_j) ADD(node_runs) ADD(node_j) ADD(gpu_runs) ADD(gpu_j),
        run, owner);
    if (!statement)
        return db_failure(db, error);
    int at = KEY_PARAMETERS;
    sqlite3_bind_int64(statement, ++at, run->start_us);
    sqlite3_bind_int(statement, ++at, weight);
    sqlite3_bind_double(statement, ++at, weight * run->runtime_s);
    sqlite3_bind_double(statement, ++at, weight * run->runtime_s * run->runtime_s);
    for (int i = 0; i < DOMAIN_COUNT; i++) {
        /* One node's share of a wider job would make it look the cheapest. */
        bool whole =
            isfinite(run->energy_j[i]) && run->nodes <= run_covered_nodes(run) &&
            covered_time(run->metered_s[i], run->runtime_s) >= ENOUGH_METERED * run->runtime_s;
        sqlite3_bind_int(statement, ++at, whole ? weight : 0);
        sqlite3_bind_double(statement, ++at, whole ? weight * run->energy_j[i] : 0);
    }
    int r = sql_finish(db, statement, NULL, error);
    if (r < 0 || weight > 0)
        return r;
    statement = query_key(db, "DELETE FROM run_configurations WHERE " SAME_KEY " AND runs <= 0",
                          run, owner);
    return sql_finish(db, statement, NULL, error);
}

int configurations_count(sqlite3 *db, const struct run *run, int weight, struct error *error)
{
    int r = count_for(db, run, -1, weight, error);
    return r < 0 || run->uid == -1 ? r : count_for(db, run, run->uid, weight, error);
}

/* From the columns runs, runtime_s and runtime_squares, which start at `column`. */
static void read_runtimes(sqlite3_stmt *statement, int column, int64_t *runs, double *mean_s,
                          double *stddev_s)
{
    *runs = sqlite3_column_int64(statement, column);
    double count = (double)*runs, squares = sqlite3_column_double(statement, column + 2);
    *mean_s = ratio(sqlite3_column_double(statement, column + 1), count);
    double deviations = squares - count * *mean_s * *mean_s;
    /* Less than this is what rounding leaves of equal runtimes. */
    *stddev_s = sqrt(ratio(deviations > squares * 1e-13 ? deviations : 0, count - 1));
}

int configurations_fill_usual(sqlite3 *db, struct run *run, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement = query_key(
        db, "SELECT runs, runtime_s, runtime_squares FROM run_configurations WHERE " SAME_KEY, run,
        run->uid);
    int r = sql_step(db, statement, error);
    if (r > 0)
        read_runtimes(statement, 0, &run->usual_runs, &run->usual_runtime_s,
                      &run->usual_runtime_stddev_s);
    return MIN(r, 0);
}

static void read_group(sqlite3_stmt *statement, struct scaling_group *group)
{
    group->tags = xstrdup(sql_text(statement, 0));
    group->ranks = sqlite3_column_int64(statement, 1);
    group->threads = sqlite3_column_int64(statement, 2);
    group->nodes = sqlite3_column_int64(statement, 3);
    group->cpu_count = sqlite3_column_int64(statement, 4);
    read_runtimes(statement, 5, &group->runs, &group->runtime_s, &group->runtime_stddev_s);
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        group->energy_j[domain] = sql_figure(statement, 8 + domain);
}

int configurations_scaling(sqlite3 *db, const char *app, int64_t uid, json_t **scaling,
                           struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement = sql_query(
        db,
        "SELECT nullif(tags, ''), ranks, threads, max(nodes), "
        " iif(ranks > 0 OR threads > 0, -1, cpu_count) AS cpus, "
        " sum(runs), sum(runtime_s), sum(runtime_squares), sum(package_j) / sum(package_runs), "
        " sum(dram_j) / sum(dram_runs), sum(node_j) / sum(node_runs), sum(gpu_j) / sum(gpu_runs) "
        "FROM run_configurations WHERE app = ? AND owner = ? "
        "GROUP BY tags, ranks, threads, max(nodes, 1), cpus ORDER BY max(last_us) DESC LIMIT ?",
        "tii", app, uid, (int64_t)SCALING_GROUP_LIMIT + 1);
    AUTO_FREE struct scaling_group *groups = NULL;
    size_t count = 0;
    int r;
    while ((r = sql_step(db, statement, error)) > 0 && count < SCALING_GROUP_LIMIT)
        read_group(statement, APPEND(groups, count));
    if (r >= 0) {
        *scaling = scaling_json(app, groups, count);
        json_put(*scaling, "truncated", json_boolean(r > 0));
    }
    for (size_t i = 0; i < count; i++)
        free((char *)groups[i].tags);
    return MIN(r, 0);
}
