#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "cli/output/print.h"
#include "lib/text/answer.h"
#include "lib/text/report.h"
#include "lib/util/alloc.h"

static const char *branch(bool last)
{
    return last ? "`- " : "|- ";
}

static const char *trunk(bool last)
{
    return last ? "   " : "|  ";
}

/* Whether rows a and b exist and have the same value there. */
static bool alike(const json_t *rows, size_t a, size_t b, const char *key)
{
    return json_equal(json_object_get(json_array_get(rows, a), key),
                      json_object_get(json_array_get(rows, b), key));
}

/* Adds the row's host where a new one starts, and says whether it is the host's last row. */
static bool add_host(struct table *table, const json_t *rows, size_t first, size_t end)
{
    if (first == 0 || !alike(rows, first - 1, first, "host")) {
        table_cell(table, text_or(json_array_get(rows, first), "host", "(unknown host)"));
        table_end_row(table);
    }
    return !alike(rows, first, end, "host");
}

static void add_share(struct table *table, const json_t *visit)
{
    table_cell(table, show_duration(json_get_figure(visit, "cpu_s")).text);
    table_cell(table, show_percent(json_get_figure(visit, "percent") / 100).text);
}

/* Thread 0 stands for all those past the daemon's limit. */
static char *label_thread(const json_t *thread)
{
    if (json_get_figure(thread, "tid") == 0)
        return xstrdup("all other threads");
    return xasprintf("TID %s %s", show_member(thread, "tid").text, text_or(thread, "name", ""));
}

static void add_thread(struct table *table, const json_t *thread, const char *above, bool last)
{
    AUTO_FREE char *label = label_thread(thread);
    table_cellf(table, "%s%s%s", above, branch(last), label);
    table_cell(table, show_duration(json_get_figure(thread, "cpu_s")).text);
    table_cell(table, "");
    table_cell(table, show_duration(json_get_figure(thread, "wait_s")).text);
    json_t *cpus = json_object_get(thread, "cpus"), *cpu;
    size_t i;
    json_array_foreach (cpus, i, cpu) {
        AUTO_BUF struct buf core = {0};
        if (!isnan(json_get_figure(cpu, "core")))
            buf_printf(&core, "Core L#%s - ", show_member(cpu, "core").text);
        table_cellf(table, "%s%s%s%sP#%s", above, trunk(last),
                    branch(i + 1 == json_array_size(cpus)), buf_text(&core),
                    show_member(cpu, "cpu").text);
        add_share(table, cpu);
        table_end_row(table);
    }
}

/* Launchers and helper threads stay below this share of the busiest. */
#define WORKING_SHARE 0.01

struct process {
    size_t first, end; /* its threads */
    size_t host;       /* the first thread of its host */
    double cpu_s, rank;
};

/* On each host the ranks come first, and then the busiest. */
static int compare_processes(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    double x = isnan(a->rank) ? INFINITY : a->rank, y = isnan(b->rank) ? INFINITY : b->rank;
    return a->host != b->host     ? (a->host > b->host) - (a->host < b->host)
           : x != y               ? (x > y) - (x < y)
           : a->cpu_s != b->cpu_s ? (a->cpu_s < b->cpu_s) - (a->cpu_s > b->cpu_s)
                                  : (a->first > b->first) - (a->first < b->first);
}

static double thread_time(const json_t *threads, size_t index)
{
    return json_get_figure(json_array_get(threads, index), "cpu_s");
}

static struct process *list_processes(const json_t *threads, size_t *count)
{
    struct process *processes = NULL;
    for (size_t first = 0, end = 0, host = 0; first < json_array_size(threads); first = end) {
        double cpu_s = 0;
        do
            cpu_s = add_measured(cpu_s, thread_time(threads, end++));
        while (alike(threads, first, end, "host") && alike(threads, first, end, "pid"));
        host = alike(threads, host, first, "host") ? host : first;
        *APPEND(processes, *count) = (struct process){
            first, end, host, cpu_s, json_get_figure(json_array_get(threads, first), "rank")};
    }
    if (*count)
        qsort(processes, *count, sizeof(*processes), compare_processes);
    return processes;
}

/* What is left out, in one line. */
struct rest {
    size_t count;
    double cpu_s;
};

static void add_rest(struct table *table, const char *above, struct rest rest, const char *one,
                     const char *many)
{
    if (!rest.count)
        return;
    table_cellf(table, "%s%s%zu %s that hardly ran (--all)", above, branch(true), rest.count,
                rest.count == 1 ? one : many);
    table_cell(table, show_duration(rest.cpu_s).text);
    table_end_row(table);
}

static void add_process(struct table *table, const json_t *threads, const struct process *process,
                        double least_share, bool last)
{
    const json_t *leader = json_array_get(threads, process->first);
    if (json_get_figure(leader, "pid") == 0)
        table_cellf(table, "%sother processes", branch(last));
    else if (isnan(process->rank))
        table_cellf(table, "%sPID %s", branch(last), show_member(leader, "pid").text);
    else
        table_cellf(table, "%sRank %.0f, PID %s", branch(last), process->rank,
                    show_member(leader, "pid").text);
    table_cell(table, show_duration(process->cpu_s).text);
    table_end_row(table);
    double most_s = 0;
    for (size_t i = process->first; i < process->end; i++)
        most_s = fmax(most_s, thread_time(threads, i));
    struct rest rest = {0};
    for (size_t i = process->first; i < process->end; i++) {
        if (thread_time(threads, i) < least_share * most_s)
            rest = (struct rest){rest.count + 1, rest.cpu_s + thread_time(threads, i)};
        else
            add_thread(table, json_array_get(threads, i), trunk(last),
                       !rest.count && i + 1 == process->end);
    }
    add_rest(table, trunk(last), rest, "thread", "threads");
}

static void add_processes(struct table *table, const json_t *threads, double least_share)
{
    table_columns(table, "\t>CPU TIME\t>SHARE\t>WAITED");
    size_t count = 0;
    AUTO_FREE struct process *processes = list_processes(threads, &count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        double most_s = 0;
        for (; end < count && processes[end].host == processes[first].host; end++)
            most_s = fmax(most_s, processes[end].cpu_s);
        add_host(table, threads, processes[first].host, 0);
        struct rest rest = {0};
        for (size_t i = first; i < end; i++) {
            if (isnan(processes[i].rank) && processes[i].cpu_s < least_share * most_s)
                rest = (struct rest){rest.count + 1, rest.cpu_s + processes[i].cpu_s};
            else
                add_process(table, threads, &processes[i], least_share, i + 1 == end);
        }
        add_rest(table, "", rest, "process", "processes");
    }
}

static void add_working(struct table *table, const json_t *threads)
{
    add_processes(table, threads, WORKING_SHARE);
}

static void add_all(struct table *table, const json_t *threads)
{
    add_processes(table, threads, 0);
}

static void add_cpu(struct table *table, const json_t *cpu, const char *above, bool last)
{
    json_t *threads = json_object_get(cpu, "threads"), *thread;
    const json_t *given = json_object_get(cpu, "given");
    const char *note = json_array_size(threads) ? ""
                       : json_is_false(given)   ? " not the job's"
                                                : " unused";
    table_cellf(table, "%s%sP#%s%s", above, branch(last), show_member(cpu, "cpu").text, note);
    table_cell(table, *note ? "" : show_duration(json_get_figure(cpu, "cpu_s")).text);
    table_end_row(table);
    size_t i;
    json_array_foreach (threads, i, thread) {
        AUTO_FREE char *label = label_thread(thread);
        table_cellf(table, "%s%s%s%s", above, trunk(last),
                    branch(i + 1 == json_array_size(threads)), label);
        add_share(table, thread);
    }
}

static void add_by_core(struct table *table, const json_t *cores)
{
    table_columns(table, "\t>CPU TIME\t>OF THREAD");
    size_t i, j;
    json_t *core, *cpu;
    json_array_foreach (cores, i, core) {
        bool last = add_host(table, cores, i, i + 1);
        if (isnan(json_get_figure(core, "core")))
            table_cellf(table, "%sUnknown core", branch(last));
        else
            table_cellf(table, "%sCore L#%s (NUMA %s)", branch(last),
                        show_member(core, "core").text, show_member(core, "numa").text);
        table_end_row(table);
        json_t *cpus = json_object_get(core, "cpus");
        json_array_foreach (cpus, j, cpu)
            add_cpu(table, cpu, trunk(last), j + 1 == json_array_size(cpus));
    }
}

static void print_summary(const json_t *answer)
{
    AUTO_TABLE struct table table = {0};
    table_columns(&table, "\t>\t");
    const char *const rows[] = {
        "Active threads",     "CPU time over runtime",
        "Imbalance",          "the most work of a thread over the mean",
        "Affinity stability", "the time that threads spent on their most-used core",
    };
    const struct shown values[] = {show_fixed(json_get_figure(answer, "active_threads"), 2),
                                   show_fixed(json_get_figure(answer, "imbalance"), 2),
                                   show_percent(json_get_figure(answer, "affinity_stability"))};
    for (size_t i = 0; i < ARRAY_LEN(values); i++) {
        table_cell(&table, rows[2 * i]);
        table_cell(&table, values[i].text);
        table_cell(&table, rows[2 * i + 1]);
    }
    size_t i;
    json_t *memory;
    json_array_foreach (json_object_get(answer, "memory"), i, memory) {
        table_cellf(&table, "Memory on NUMA %s", show_member(memory, "numa").text);
        table_cell(&table, show_bytes(json_get_figure(memory, "bytes")).text);
        table_cell(&table, json_get_text(answer, "host") ? "" : json_get_text(memory, "host"));
    }
    print_section(stdout, &table);
}

static void show_tree(const json_t *answer, const char *member,
                      void (*add_rows)(struct table *, const json_t *))
{
    if (!json_array_size(json_object_get(answer, "threads"))) {
        print_line(stdout, "Nothing to show: %s.", text_or(answer, "reason", "not measured"));
        return;
    }
    AUTO_TABLE struct table table = {0};
    add_rows(&table, json_object_get(answer, member));
    table_print(&table, stdout);
    print_summary(answer);
}

static void show_working(json_t *answer)
{
    show_tree(answer, "threads", add_working);
}

static void show_all(json_t *answer)
{
    show_tree(answer, "threads", add_all);
}

static void show_by_core(json_t *answer)
{
    show_tree(answer, "cores", add_by_core);
}

int cmd_threads(int argc, char **argv)
{
    const char *run = NULL, *uid = NULL, *host = NULL, *cluster = NULL;
    bool by_core = false, all = false, csv = false;
    enum { PARAMETERS = 4 };
    const struct flag flags[] = {
        RUN_FLAG(run),
        UID_FLAG(uid),
        HOST_FLAG(host),
        CLUSTER_FLAG(cluster),
        {"by-core", NULL, "a tree of cores, unused ones too", .set = &by_core},
        {"all", NULL, "the processes and threads that hardly ran too", .set = &all},
        CSV_FLAG(csv),
        {0},
    };
    const struct usage usage = {
        "threads ID [FLAG...]",
        "Shows where each of a job's threads spent its time. In \"Core L#a - P#b\", a is hwloc's\n"
        "logical number of the core, and b the kernel's number of the hardware thread.",
        flags, .least = 1, .most = 1};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    AUTO_BUF struct buf path = {0};
    url_add_path(&path, "/v1/jobs/", args.operands[0], "/threads");
    query_add_flags(&path, flags, PARAMETERS);
    return query_run(&args, &(struct query){path.data,
                                            by_core ? show_by_core
                                            : all   ? show_all
                                                    : show_working,
                                            csv});
}
