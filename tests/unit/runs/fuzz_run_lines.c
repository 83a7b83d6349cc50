#include "lib/runs/json_lines.h"
#include "lib/runs/merge.h"
#include "lib/runs/placement_json.h"
#include "lib/runs/run_table.h"
#include "lib/runs/snapshot.h"
#include "tests/unit/fuzz.h"

/* Whatever an import takes must be fit for every route. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct metrics *metrics;
    if (!metrics)
        metrics = metrics_builtin();

    struct run_lines lines = {(const char *)data, size};
    AUTO_RUN_LIST struct run_list runs = {0};
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    AUTO_JSON json_t *answers = json_array();
    AUTO_BUF struct buf records = {0};
    struct run *run;
    int64_t cursor;
    struct error error;
    while (run_lines_next(&lines, &run, &cursor, &error) > 0) {
        run_list_add(&runs, run);
        snapshot_add_run(&snapshot, run);
        json_array_append_new(answers, run_to_json(run, metrics, NULL));
        run_add_record(&records, run, metrics, cursor);
        placement_add_cpus(answers, run, NULL, metrics);
        placement_add_threads(answers, run, NULL);
        placement_add_cores(answers, run, NULL);
    }
    run_lines_release(&lines);
    json_array_append_new(answers, snapshot_to_json(&snapshot, "app", metrics));
    json_array_append_new(answers, run_table_to_json(&runs, metrics, true));
    if (runs.count)
        run_free(run_merge_all(&runs));
    return 0;
}
