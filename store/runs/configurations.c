#include "store/runs/configurations.h"

#include "lib/analysis/scaling.h"
#include "lib/runs/figures.h"
#include "lib/runs/moments.h"
#include "lib/util/alloc.h"
#include "store/runs/find.h"
#include "store/runs/sql.h"

#define CONFIGURATION "app, owner, tags, ranks, threads, nodes, cpu_count"
#define KEY_COLUMNS CONFIGURATION ", claimed, completed"
#define SAME_KEY "(" KEY_COLUMNS ") = (?, ?, ?, ?, ?, ?, ?, ?, ?)"
#define KEY_PARAMETERS 9
#define RUNTIMES "runs, runtime_s, runtime_squared_deviations"

/* A run's energy stands for its configuration where the meter saw this much of it. */
#define ENOUGH_METERED 0.9

static sqlite3_stmt *query_key(sqlite3 *db, const char *sql, const struct run *run, int64_t owner)
{
    return sql_query(db, sql, "titiiiiii", run->app, owner, run->tags ? run->tags : "", run->ranks,
                     scaling_threads(run), run->nodes, run->cpu_count, (int64_t)run_is_claimed(run),
                     (int64_t)(run->outcome == OUTCOME_COMPLETED));
}

bool same_configuration(const struct run *a, const struct run *b)
{
    return streq(a->app, b->app) && a->uid == b->uid && streq(a->tags, b->tags) &&
           a->ranks == b->ranks && scaling_threads(a) == scaling_threads(b) &&
           a->nodes == b->nodes && a->cpu_count == b->cpu_count &&
           run_is_claimed(a) == run_is_claimed(b);
}

int configurations_accept(sqlite3 *db, const struct run *run, struct error *error)
{
    if (run->state != RUN_FINISHED || run_failed(run) || !run->app || !(run->runtime_s > 0))
        return 0;
    /* An allocation in which the application ran as jobs of its own is no further run of it. Only
     * its owner or an admin can start such jobs. An export of 0.1.0 has neither `claimed` nor
     * `within_scope`, so there the outer job may be the user's own. */
    AUTO_STATEMENT sqlite3_stmt *statement = sql_query(
        db,
        "SELECT count(*), sum(" RUN_IS_MEASURED ") FROM runs INDEXED BY runs_nested "
        "WHERE within = ?1 AND app = ?2 AND start_us BETWEEN ?3 AND ?4 AND key <> ?5 "
        "AND (scope IS NULL OR uid IS ?6) AND (within_scope IS ?7 OR "
        "(claimed IS NULL AND within_scope IS NULL AND scope IS ?7))",
        "ttiiikk", run->id, run->app, run->start_us, run->end_us, run->key, run->uid, run->scope);
    int r = sql_step(db, statement, error);
    if (r < 0)
        return r;
    bool for_owner = run->uid != -1 && !sqlite3_column_int64(statement, 0);
    bool for_everyone = !run_is_claimed(run) && !sqlite3_column_int64(statement, 1);
    return for_owner * COMPARED_FOR_OWNER | for_everyone * COMPARED_FOR_EVERYONE;
}

/* From the columns RUNTIMES, which start at `column`. */
static struct moments read_runtimes(sqlite3_stmt *statement, int column)
{
    double runs = sqlite3_column_double(statement, column);
    return (struct moments){runs, sqlite3_column_double(statement, column + 1) / runs,
                            sqlite3_column_double(statement, column + 2)};
}

static int get_runtimes(sqlite3 *db, const struct run *run, int64_t owner, struct moments *runtimes,
                        struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        query_key(db, "SELECT " RUNTIMES " FROM run_configurations WHERE " SAME_KEY, run, owner);
    int r = sql_step(db, statement, error);
    *runtimes = r > 0 ? read_runtimes(statement, 0) : (struct moments){0};
    return r;
}

static int count_for(sqlite3 *db, const struct run *run, int64_t owner, int weight,
                     struct error *error)
{
    struct moments runtimes;
    int r = get_runtimes(db, run, owner, &runtimes, error);
    if (r < 0)
        return r;
    moments_add(&runtimes, (struct moments){weight, run->runtime_s});
    if (runtimes.count <= 0)
        return sql_finish(
            db, query_key(db, "DELETE FROM run_configurations WHERE " SAME_KEY, run, owner), NULL,
            error);

#define ADD(column) ", " #column " = " #column " + excluded." #column
    sqlite3_stmt *statement = query_key(
        db,
        "INSERT INTO run_configurations VALUES "
        "(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?) "
        "ON CONFLICT (" KEY_COLUMNS ") DO UPDATE SET last_us = max(last_us, excluded.last_us), "
        "runtime_squared_deviations = excluded.runtime_squared_deviations"             //
        ADD(runs) ADD(runtime_s) ADD(package_runs) ADD(package_j)                      //
        ADD(dram_runs) ADD(dram_j) ADD(node_runs) ADD(node_j) ADD(gpu_runs) ADD(gpu_j) //
        ADD(given_runs) ADD(given_cpu_s) ADD(cpu_runs) ADD(cpu_s) ADD(counted_runs)
            ADD(instructions),
        run, owner);
    if (!statement)
        return db_failure(db, error);
    int at = KEY_PARAMETERS;
    sqlite3_bind_int64(statement, ++at, run->start_us);
    sqlite3_bind_int(statement, ++at, weight);
    sqlite3_bind_double(statement, ++at, weight * run->runtime_s);
    sqlite3_bind_double(statement, ++at, runtimes.squares);
    for (int i = 0; i < DOMAIN_COUNT; i++) {
        /* One node's share of a wider job would make it look the cheapest. */
        bool whole =
            isfinite(run->energy_j[i]) && !run_lacks_nodes(run) &&
            covered_time(run->metered_s[i], run->runtime_s) >= ENOUGH_METERED * run->runtime_s;
        sqlite3_bind_int(statement, ++at, whole ? weight : 0);
        sqlite3_bind_double(statement, ++at, whole ? weight * run->energy_j[i] : 0);
    }
    for (int i = 0; i < TOTAL_COUNT; i++) {
        double total = scaling_total(run, i);
        sqlite3_bind_int(statement, ++at, isfinite(total) ? weight : 0);
        sqlite3_bind_double(statement, ++at, isfinite(total) ? weight * total : 0);
    }
    return sql_finish(db, statement, NULL, error);
}

int configurations_count(sqlite3 *db, const struct run *run, unsigned compared, int weight,
                         struct error *error)
{
    int r = compared & COMPARED_FOR_EVERYONE ? count_for(db, run, -1, weight, error) : 0;
    if (r >= 0 && compared & COMPARED_FOR_OWNER)
        r = count_for(db, run, run->uid, weight, error);
    return MIN(r, 0);
}

/* The runtimes of the run's configuration: [0] where the outcome is unknown, and [1] where it was
 * completed. Claimed runs count only beside another claimed run, since admins see the rest too. */
static int get_like_runs(sqlite3 *db, const struct run *run, int64_t owner, struct moments like[2],
                         struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement =
        query_key(db,
                  "SELECT completed, " RUNTIMES " FROM run_configurations WHERE (" CONFIGURATION
                  ") = (?, ?, ?, ?, ?, ?, ?) AND claimed <= ?",
                  run, owner);
    int r;
    while ((r = sql_step(db, statement, error)) > 0)
        moments_add(&like[sqlite3_column_int(statement, 0) != 0], read_runtimes(statement, 1));
    return r;
}

int configurations_fill_usual(sqlite3 *db, struct run *run, struct error *error)
{
    struct moments like[2] = {0};
    int r = get_like_runs(db, run, run->uid, like, error);
    struct moments usual = like[like[1].count > 0];
    if (r < 0 || !usual.count)
        return r;
    run->usual_runs = (int64_t)usual.count;
    run->usual_unknown_outcomes = like[1].count > 0 ? 0 : run->usual_runs;
    run->usual_runtime_s = usual.mean;
    run->usual_runtime_stddev_s = moments_stddev(usual);
    return 0;
}

int configurations_have_success(sqlite3 *db, const struct run *run, int64_t uid,
                                struct error *error)
{
    struct moments like[2] = {0};
    int r = get_like_runs(db, run, uid, like, error);
    return r < 0 ? r : like[1].count > 0;
}

/* The CPUs that a run was given stand for its size only where nothing else does. */
#define CPUS_AS_SIZE "iif(ranks > 0 OR threads > 0, -1, cpu_count)"

/* Sums the rows of the group's size and tags: those of completed runs, or those of the rest. */
static int sum_group(sqlite3 *db, const char *app, int64_t uid, bool completed,
                     struct scaling_group *group, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement = sql_query(
        db,
        "SELECT " RUNTIMES ", package_runs, package_j, dram_runs, dram_j, node_runs, node_j, "
        "gpu_runs, gpu_j, given_runs, given_cpu_s, cpu_runs, cpu_s, counted_runs, instructions "
        "FROM run_configurations "
        "WHERE (app, owner, tags, ranks, threads) = (?, ?, coalesce(?, ''), ?, ?) "
        "AND max(nodes, 1) = max(?, 1) AND " CPUS_AS_SIZE " = ? AND completed = ?",
        "titiiiii", app, uid, group->tags, group->ranks, group->threads, group->nodes,
        group->cpu_count, (int64_t)completed);
    struct moments runtimes = {0};
    /* For each energy and then each total: how many runs have it, and its sum. */
    double runs[DOMAIN_COUNT + TOTAL_COUNT] = {0}, sums[DOMAIN_COUNT + TOTAL_COUNT] = {0};
    int r;
    while ((r = sql_step(db, statement, error)) > 0) {
        moments_add(&runtimes, read_runtimes(statement, 0));
        for (int i = 0; i < (int)ARRAY_LEN(sums); i++) {
            runs[i] += sqlite3_column_double(statement, 3 + 2 * i);
            sums[i] += sqlite3_column_double(statement, 4 + 2 * i);
        }
    }
    group->runs = (int64_t)runtimes.count;
    group->unknown_outcomes = completed ? 0 : group->runs;
    group->runtime_s = runtimes.mean;
    group->runtime_stddev_s = moments_stddev(runtimes);
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        group->energy_j[domain] = ratio(sums[domain], runs[domain]);
        group->energy_runs[domain] = (int64_t)runs[domain];
    }
    for (int i = 0; i < TOTAL_COUNT; i++)
        group->totals[i] = ratio(sums[DOMAIN_COUNT + i], runs[DOMAIN_COUNT + i]);
    return r;
}

/* Gives 1 if there are more than the limit. */
static int read_groups(sqlite3 *db, const char *app, int64_t uid, struct scaling_group **groups,
                       size_t *count, int64_t *left_out, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *statement = sql_query(
        db,
        "SELECT nullif(tags, ''), ranks, threads, max(nodes), " CPUS_AS_SIZE " AS cpus, "
        "max(completed), sum(runs) FROM run_configurations WHERE app = ? AND owner = ? "
        "GROUP BY tags, ranks, threads, max(nodes, 1), cpus ORDER BY max(last_us) DESC LIMIT ?",
        "tii", app, uid, (int64_t)SCALING_GROUP_LIMIT + 1);
    int r;
    while ((r = sql_step(db, statement, error)) > 0 && *count < SCALING_GROUP_LIMIT) {
        struct scaling_group *group = APPEND(*groups, *count);
        *group = (struct scaling_group){
            .tags = xstrdup(sql_text(statement, 0)),
            .ranks = sqlite3_column_int64(statement, 1),
            .threads = sqlite3_column_int64(statement, 2),
            .nodes = sqlite3_column_int64(statement, 3),
            .cpu_count = sqlite3_column_int64(statement, 4),
        };
        if ((r = sum_group(db, app, uid, sqlite3_column_int(statement, 5), group, error)) < 0)
            break;
        *left_out += sqlite3_column_int64(statement, 6) - group->runs;
    }
    return r;
}

static int64_t count_unknown(const json_t *scaling)
{
    int64_t count = 0;
    size_t i, k;
    json_t *study, *point;
    json_array_foreach (json_object_get(scaling, "studies"), i, study)
        json_array_foreach (json_object_get(study, "points"), k, point)
            count += json_integer_value(json_object_get(point, "unknown_outcomes"));
    return count;
}

int configurations_scaling(sqlite3 *db, const char *app, int64_t uid, json_t **scaling,
                           struct error *error)
{
    AUTO_FREE struct scaling_group *groups = NULL;
    size_t count = 0;
    int64_t left_out = 0;
    int r = read_groups(db, app, uid, &groups, &count, &left_out, error);
    if (r >= 0) {
        *scaling = scaling_json(app, groups, count);
        json_put(*scaling, "unknown_outcomes", json_integer(count_unknown(*scaling)));
        json_put(*scaling, "unknown_outcomes_left_out", json_integer(left_out));
        json_put(*scaling, "truncated", json_boolean(r > 0));
    }
    for (size_t i = 0; i < count; i++)
        free((char *)groups[i].tags);
    return MIN(r, 0);
}
