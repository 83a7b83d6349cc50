#include "daemon/api/job_array.h"

#include "daemon/api/job_spellings.h"
#include "lib/runs/figures.h"
#include "lib/util/alloc.h"

/* The counts and the spread cover all tasks; the list goes on with ?from_task=. */
#define LISTED_TASKS 2000

static int by_size(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Of the finished tasks that have the figure at `offset`: a running one's is still growing. */
static json_t *spread_to_json(const struct matches *tasks, size_t offset, json_t *(*show)(double))
{
    AUTO_FREE double *values = xcalloc(tasks->count, sizeof(*values));
    size_t count = 0;
    for (size_t i = 0; i < tasks->count; i++) {
        memcpy(&values[count], (const char *)&tasks->items[i] + offset, sizeof(*values));
        count += tasks->items[i].state == RUN_FINISHED && !isnan(values[count]);
    }
    if (!count)
        return json_null();
    qsort(values, count, sizeof(*values), by_size);
    return json_pack("{sI so so so}", "tasks", (json_int_t)count, "min", show(values[0]), "median",
                     show((values[(count - 1) / 2] + values[count / 2]) / 2), "max",
                     show(values[count - 1]));
}

static json_t *outcomes_to_json(const struct matches *tasks)
{
    json_t *counts = json_object();
    for (const struct match *task = tasks->items; task < tasks->items + tasks->count; task++) {
        const char *name = task->outcome                 ? run_outcome_names[task->outcome]
                           : task->state == RUN_FINISHED ? "unknown"
                                                         : run_state_names[task->state];
        json_put(counts, name, json_integer(json_integer_value(json_object_get(counts, name)) + 1));
    }
    return counts;
}

static json_t *task_to_json(const struct match *task)
{
    return json_pack("{sI so so so so so so so so so}", "array_task_id",
                     (json_int_t)task->array_task_id, "id", json_text(task->id), "host",
                     json_text(task->host), "state", json_text(run_state_names[task->state]),
                     "outcome", json_text(run_outcome_names[task->outcome]), "exit_code",
                     json_known(task->exit_code), "start", json_time(task->start_us), "runtime_s",
                     json_figure(task->runtime_s), "cpu_s", json_figure(task->cpu_s),
                     "peak_memory_bytes", json_count(task->peak_memory_bytes));
}

int job_array_to_json(struct view *view, const struct run *run, json_t **array, struct error *error)
{
    struct spelling spellings[SPELLING_LIMIT];
    AUTO_MATCHES struct matches tasks = {0};
    int64_t from = 0;
    int r = parameter_integer(view->request, "from_task", 0, INT32_MAX, &from, error);
    if (r < 0 || !job_id_spellings(view->request->name, spellings) ||
        spellings->kind != SPELLING_ARRAY || spellings->index != -1 ||
        !spelling_matches(spellings, run))
        return r;
    struct job_choice choice = {run->uid, run->cluster};
    if ((r = spelling_resolve(view, spellings, choice, &tasks, error)) < 0 || !tasks.count)
        return r;

    json_t *list = json_array();
    const struct match *task = tasks.items, *end = tasks.items + tasks.count;
    for (; task < end && json_array_size(list) < LISTED_TASKS; task++)
        if (task->array_task_id >= from)
            json_array_append_new(list, task_to_json(task));
    *array = json_pack(
        "{so sI so so so so so so}", "id", json_text(run->array_job_id), "task_count",
        (json_int_t)tasks.count, "outcomes", outcomes_to_json(&tasks), "runtime_s",
        spread_to_json(&tasks, offsetof(struct match, runtime_s), json_figure), "cpu_s",
        spread_to_json(&tasks, offsetof(struct match, cpu_s), json_figure), "peak_memory_bytes",
        spread_to_json(&tasks, offsetof(struct match, peak_memory_bytes), json_count), "tasks",
        list, "next_task", json_known(task < end ? task->array_task_id : -1));
    return 0;
}
