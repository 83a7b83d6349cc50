#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "cli/output/cores.h"
#include "cli/output/print.h"
#include "cli/output/terminal.h"
#include "lib/runs/run.h"
#include "lib/text/answer.h"
#include "lib/text/report.h"
#include "lib/util/timefmt.h"

#define SHORTEST_DELAY_MS 100
#define LONGEST_DELAY_MS 3600000
/* The rows that the heading and a few jobs need beside the table of CPUs. */
#define OTHER_ROWS 10

struct frame {
    json_t *status, *jobs;
    json_t *node; /* NULL for an ordinary user */
    struct error error;
    bool failed;
};

static void frame_release(struct frame *frame)
{
    json_decref(frame->status);
    json_decref(frame->jobs);
    json_decref(frame->node);
    *frame = (struct frame){0};
}

#define RUNNING_JOBS "/v1/jobs?state=running"
#define SHOWN_JOBS RUNNING_JOBS "&fields=id,user,uid,app,runtime_s,metrics,power_w,cpus"

static void frame_fetch(struct frame *frame, const char *socket, const char *jobs_path)
{
    frame_release(frame);
    int result = client_get(socket, "/v1/status", &frame->status, &frame->error);
    if (result == 0)
        result =
            client_get_list(socket, jobs_path, "jobs", SIZE_MAX, NULL, &frame->jobs, &frame->error);
    if (result == 0)
        result = client_get(socket, "/v1/node", &frame->node, &frame->error);
    frame->failed = result < 0 && result != -EPERM;
}

static void print_heading(FILE *out, const struct frame *frame)
{
    const json_t *status = frame->status, *node = frame->node;
    print_line(out, "%s  %s%s%s CPU%s  %s job%s running%s", text_or(status, "host", "-"),
               node ? show_time(json_get_text(node, "time")).text : "", node ? "  " : "",
               show_member(status, "cpus").text, plural(json_get_figure(status, "cpus")),
               show_member(status, "jobs_running").text,
               plural(json_get_figure(status, "jobs_running")),
               json_is_true(json_object_get(status, "paused")) ? "  PMU PAUSED" : "");
    if (!node) {
        fputs("Only your own jobs are shown; the view of each CPU is for admins and readers.\n",
              out);
        return;
    }
    fprintf(out, "Busy %s  IPC %s  GHz %s  Power:",
            show_percent(nested_figure(node, "metrics", "cpu_utilization")).text,
            show_fixed(nested_figure(node, "metrics", "ipc"), 2).text,
            show_fixed(nested_figure(node, "metrics", "frequency_ghz"), 2).text);
    int shown = 0;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        double power = nested_figure(node, "power_w", domain_names[domain]);
        if (!isnan(power))
            fprintf(out, "%s %s %s", shown++ ? "," : "", domain_names[domain],
                    show_unit(power, "W").text);
    }
    fputs(shown ? "\n" : " not measured\n", out);
}

static void print_jobs(FILE *out, json_t *jobs)
{
    if (!json_array_size(jobs)) {
        fputs("No running job to show.\n", out);
        return;
    }
    AUTO_TABLE struct table table = {.cell_limit = 16};
    table_columns(&table, "JOB\tUSER\tAPP\t>RUNTIME\t>CPU USE\t>IPC\t>POWER\tCPUS");
    size_t i;
    json_t *run;
    json_array_foreach (jobs, i, run) {
        table_cell(&table, json_get_text(run, "id"));
        add_owner_cell(&table, run);
        table_cell(&table, json_get_text(run, "app"));
        table_cell(&table, show_duration(json_get_figure(run, "runtime_s")).text);
        table_cell(&table, show_percent(nested_figure(run, "metrics", "cpu_utilization")).text);
        table_cell(&table, show_fixed(nested_figure(run, "metrics", "ipc"), 2).text);
        table_cell(&table, show_unit(whole_energy(json_object_get(run, "power_w")), "W").text);
        table_cell(&table, json_get_text(run, "cpus"));
    }
    table_print(&table, out);
}

/* The CPUs are a table where that fits and otherwise a map, unless `other_view` swaps the two. */
static void print_frame(FILE *out, const struct frame *frame, bool other_view)
{
    if (frame->failed) {
        AUTO_BUF struct buf text = {0};
        buf_printf(&text, "%.*s", (int)strcspn(frame->error.text, "\n"), frame->error.text);
        print_wrapped(out, "Waiting: ", text.data);
        return;
    }
    int columns, rows;
    terminal_size(&columns, &rows);
    const char *no_colour = getenv("NO_COLOR");
    print_heading(out, frame);
    json_t *cpus = json_object_get(frame->node, "cpus");
    if (cpus) {
        fputc('\n', out);
        if (((int)json_array_size(cpus) + OTHER_ROWS <= rows) != other_view)
            cores_print_table(out, cpus);
        else
            cores_print_map(out, cpus, columns,
                            terminal_is_possible() && !(no_colour && *no_colour));
    }
    fputc('\n', out);
    print_jobs(out, json_object_get(frame->jobs, "jobs"));
}

static int draw(const struct frame *frame, bool other_view, int first_line)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        abort();
    print_frame(out, frame, other_view);
    fclose(out);
    return terminal_draw(text, first_line, frame->node ? "q quit  v map or table" : "q quit");
}

static void watch(struct frame *frame, const char *socket, int delay_ms)
{
    terminal_enter();
    bool other_view = false;
    int first_line = 0, left_ms = delay_ms;
    for (int key = 0; key != 'q' && key != KEY_GONE && !ferror(stdout);) {
        if (key == KEY_TIMEOUT) {
            frame_fetch(frame, socket, SHOWN_JOBS);
            left_ms = delay_ms;
        }
        other_view ^= key == 'v';
        first_line += (key == 'j' || key == KEY_DOWN) - (key == 'k' || key == KEY_UP);
        first_line = draw(frame, other_view, first_line);
        key = terminal_key(&left_ms);
    }
    terminal_leave();
}

int cmd_top(int argc, char **argv)
{
    bool once = false;
    const char *delay = "1s";
    const struct flag flags[] = {
        {"once", NULL, "print one frame, as when the output is not a terminal", .set = &once},
        {"delay", "DURATION", "between frames (default: 1s)", .text = &delay, .letter = 'd'},
        {0},
    };
    const struct usage usage = {
        "top",
        "Shows each CPU in the latest interval, and each running job since its start.\n"
        "Keys: q quits, v swaps the table of CPUs and their map, j and k scroll.",
        flags};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    int64_t delay_ns;
    if (duration_parse(delay, &delay_ns, NULL) < 0 || delay_ns < SHORTEST_DELAY_MS * NS_PER_MS ||
        delay_ns > LONGEST_DELAY_MS * NS_PER_MS)
        return usage_error("--delay takes a duration from 100ms to 1h, not \"%s\"", delay);

    __attribute__((cleanup(frame_release))) struct frame frame = {0};
    frame_fetch(&frame, args.socket, args.json ? RUNNING_JOBS : SHOWN_JOBS);
    if (frame.failed)
        return complain("%s", frame.error.text);
    if (args.json) {
        AUTO_JSON json_t *all = json_pack("{sO sO? sO?}", "status", frame.status, "node",
                                          frame.node, "jobs", json_object_get(frame.jobs, "jobs"));
        print_json(stdout, all);
    } else if (once || !terminal_is_possible()) {
        print_frame(stdout, &frame, false);
    } else {
        watch(&frame, args.socket, (int)(delay_ns / NS_PER_MS));
    }
    return 0;
}
