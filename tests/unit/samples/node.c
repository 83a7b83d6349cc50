#include "tests/unit/samples/node.h"

#include <glob.h>

#include "lib/util/buf.h"
#include "store/query.h"

int node_setup(void **state)
{
    struct node *node = *state = xcalloc(1, sizeof(*node));
    *node = (struct node){
        .folder = "/tmp/ct-store-XXXXXX",
        .retention = {DAY_NS, 14 * DAY_NS, 1 << 30},
        .time_us = START_S * US_PER_S,
        .span_us = US_PER_S,
        .cpus = 2,
        .run = 1,
        .items = {1000, SAMPLE_MISSING, SAMPLE_MISSING, SAMPLE_MISSING, SAMPLE_MISSING, 2000},
        .event = "cycles",
    };
    assert_non_null(mkdtemp(node->folder));
    snprintf(node->path, sizeof(node->path), "%s/test.db", node->folder);
    node_open(node);
    return 0;
}

int node_teardown(void **state)
{
    AUTO_FREE struct node *node = *state;
    node_close(node);
    AUTO_FREE char *pattern = xasprintf("%s/*", node->folder);
    glob_t files = {0};
    glob(pattern, 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        unlink(files.gl_pathv[i]);
    globfree(&files);
    return rmdir(node->folder);
}

void node_open(struct node *node)
{
    struct error error;
    if (writer_open(node->path, &node->retention, NULL, &node->writer, &error) < 0)
        fail_msg("%s", error.text);
}

void node_close(struct node *node)
{
    writer_close(TAKE(node->writer));
}

void node_flush(struct node *node)
{
    if (!writer_wait(node->writer, writer_flush(node->writer, true), PATIENCE_NS))
        assert_soon(writer_wait(node->writer, writer_flush(node->writer, true), PATIENCE_NS));
}

void node_tick(struct node *node)
{
    const char *columns[] = {"cpu_ns", "package_uj", "dram_uj", "node_uj", "gpu_uj", node->event};
    AUTO_FREE char *id = xasprintf("job%d", (int)node->run);
    AUTO_FREE char *inner_id = xasprintf("job%d", (int)node->inner);
    AUTO_FREE struct track *tracks = xcalloc((size_t)node->cpus + 1, sizeof(*tracks));
    if (node->noise)
        node->items[CYCLES] = (int64_t)random_below(&node->noise, INT64_C(1) << 36);
    for (int cpu = 0; cpu < node->cpus; cpu++)
        tracks[cpu] = (struct track){cpu, node->idle ? 0 : node->run, node->idle ? NULL : id,
                                     node->items, WIDTH};
    tracks[node->cpus] = (struct track){node->cpus - 1, -node->inner, inner_id, node->items, WIDTH};
    node->time_us += node->span_us;
    writer_add_sample(node->writer, &(struct sample){node->time_us, node->span_us, columns, WIDTH,
                                                     (uintptr_t)node->event, tracks,
                                                     (size_t)node->cpus + (node->inner != 0)});
}

void node_run_for(struct node *node, int ticks)
{
    for (int tick = 1; tick <= ticks; tick++) {
        node_tick(node);
        if (tick % 10 == 0 || tick == ticks)
            node_flush(node);
    }
}

struct run *node_new_run(int64_t key, enum run_state state)
{
    struct run *run = run_new();
    run->key = key;
    run->id = xasprintf("job%d", (int)key);
    run->state = (int)state;
    run->start_us = START_S * US_PER_S;
    return run;
}

const char *node_query(const struct node *node, const char *sql)
{
    static char answer[2000];
    AUTO_BUF struct buf text = {0};
    AUTO(db_close) sqlite3 *db = NULL;
    sqlite3_stmt *rows = NULL;
    struct error error;
    int result = db_open_reader(node->path, &db, &error), step = SQLITE_DONE;
    if (result >= 0)
        result = query_prepare(db, sql, &rows, &error);
    for (int n = 0; result >= 0 && (step = sqlite3_step(rows)) == SQLITE_ROW; n++)
        for (int i = 0; i < sqlite3_column_count(rows); i++) {
            const char *cell = (const char *)sqlite3_column_text(rows, i);
            buf_printf(&text, "%s%s", i ? "|" : n ? ";" : "", cell ? cell : "");
        }
    if (step != SQLITE_DONE)
        result = db_failure(db, &error);
    sqlite3_finalize(rows);
    snprintf(answer, sizeof(answer), "%s%s", result < 0 ? "error: " : "",
             result < 0 ? error.text : buf_text(&text));
    return answer;
}

struct writer_status node_status(const struct node *node)
{
    struct writer_status status;
    writer_status(node->writer, &status);
    return status;
}
