#include "lib/text/answer.h"
#include "lib/text/lines.h"
#include "lib/text/report.h"

/* A longer array shows only the tasks that went wrong, and the slowest and the largest. */
#define SHOWN_TASKS 30

static void print_outcomes(FILE *out, const json_t *array)
{
    AUTO_BUF struct buf text = {0};
    double count = json_get_figure(array, "task_count");
    const char *name, *separator = ":";
    json_t *tasks;
    buf_printf(&text, "Array %s has %.0f task%s here", text_or(array, "id", "-"), count,
               plural(count));
    json_object_foreach (json_object_get(array, "outcomes"), name, tasks) {
        buf_printf(&text, "%s %.0f ", separator, json_number_value(tasks));
        add_words(&text, name);
        separator = ",";
    }
    buf_putc(&text, '.');
    print_wrapped(out, "", text.data);
}

static const struct {
    const char *member, *label;
    struct shown (*show)(double value);
} figures[] = {
    {"runtime_s", "Runtime", show_duration},
    {"cpu_s", "CPU time", show_duration},
    {"peak_memory_bytes", "Peak memory", show_bytes},
};

static void print_spread(FILE *out, const json_t *array)
{
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, "\t>FINISHED\t>LEAST\t>MEDIAN\t>MOST");
    bool any = false;
    for (size_t i = 0; i < ARRAY_LEN(figures); i++) {
        const json_t *spread = json_object_get(array, figures[i].member);
        any |= json_is_object(spread);
        table_cell(&table, figures[i].label);
        table_cell(&table, show_member(spread, "tasks").text);
        table_cell(&table, figures[i].show(json_get_figure(spread, "min")).text);
        table_cell(&table, figures[i].show(json_get_figure(spread, "median")).text);
        table_cell(&table, figures[i].show(json_get_figure(spread, "max")).text);
    }
    if (!any)
        return;
    fputc('\n', out);
    table_print(&table, out);
}

/* `seen` notes the figures whose highest value has been shown. */
static bool stands_out(const json_t *array, const json_t *task, bool *seen)
{
    bool highest = false;
    for (size_t i = 0; i < ARRAY_LEN(figures); i++) {
        const char *member = figures[i].member;
        if (!seen[i] && json_get_figure(task, member) == nested_figure(array, member, "max"))
            highest = seen[i] = true;
    }
    return highest;
}

static void print_tasks(FILE *out, const json_t *array)
{
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, ">TASK\tJOB\tNODE\tSTATE\t>RUNTIME\t>CPU TIME\t>MEMORY");
    double count = json_get_figure(array, "task_count");
    bool seen[ARRAY_LEN(figures)] = {0};
    size_t index, shown = 0;
    json_t *task;
    json_array_foreach (json_object_get(array, "tasks"), index, task) {
        bool wrong = !streq(text_or(task, "outcome", "completed"), "completed");
        if (count > SHOWN_TASKS && !stands_out(array, task, seen) &&
            !(wrong && shown < SHOWN_TASKS))
            continue;
        shown++;
        table_cell(&table, show_member(task, "array_task_id").text);
        table_cell(&table, json_get_text(task, "id"));
        table_cell(&table, json_get_text(task, "host"));
        add_state_cell(&table, task);
        for (size_t i = 0; i < ARRAY_LEN(figures); i++)
            table_cell(&table, figures[i].show(json_get_figure(task, figures[i].member)).text);
    }
    if (shown) {
        fputc('\n', out);
        table_print(&table, out);
    }
    if ((double)shown < count)
        fprintf(out, "  and %.0f more, which --json lists\n", count - (double)shown);
}

void report_array(FILE *out, const json_t *run)
{
    const json_t *array = json_object_get(run, "array");
    if (!json_is_object(array))
        return;
    print_outcomes(out, array);
    print_spread(out, array);
    print_tasks(out, array);
    fprintf(out, "\nWhat follows is of task %s alone.\n\n", show_member(run, "array_task_id").text);
}

void report_other_clusters(FILE *out, const json_t *run)
{
    size_t index;
    json_t *cluster;
    json_array_foreach (json_object_get(run, "other_clusters"), index, cluster)
        print_line(out, "This is %s's job. The cluster %s has one of that id too: see --cluster.",
                   text_or(run, "cluster", "-"),
                   json_is_string(cluster) ? json_string_value(cluster) : "-");
}
