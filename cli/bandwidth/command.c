/* coretally bandwidth */
#include <strings.h>

#include "cli/bandwidth/measure.h"
#include "cli/client/client.h"
#include "cli/commands/args.h"
#include "cli/commands/commands.h"
#include "cli/output/print.h"
#include "collectors/file.h"
#include "lib/text/figures.h"
#include "lib/text/text_table.h"
#include "lib/util/alloc.h"
#include "lib/util/timefmt.h"

#define FILE_LIMIT (4 << 20)
#define ROUTE "/v1/bandwidth"

enum format { FORMAT_TABLE, FORMAT_JSON, FORMAT_STARPU, FORMAT_STARPU_LATENCY, FORMAT_COUNT };
static const char *const format_names[] = {"table", "json", "starpu", "starpu-latency"};

static bool has_figures(const struct bandwidth *matrix, enum bandwidth_table table)
{
    for (size_t i = 0; i < matrix->count * matrix->count; i++)
        if (!isnan(matrix->tables[table][i]))
            return true;
    return false;
}

static void print_tables(FILE *out, const struct bandwidth *matrix)
{
    static const char *const titles[TABLE_COUNT] = {"Bandwidth, MB/s copied",
                                                    "By one thread, MB/s copied", "Latency, us"};
    for (int each = 0; each < TABLE_COUNT; each++) {
        if (each && !has_figures(matrix, each))
            continue;
        AUTO_TABLE struct table table = {.indent = "  "};
        table_columns(&table, "FROM \\ TO");
        for (size_t to = 0; to < matrix->count; to++)
            table_column(&table, memory_node_name(&matrix->nodes[to]).text, true);
        for (size_t from = 0; from < matrix->count; from++) {
            const struct memory_node *node = &matrix->nodes[from];
            table_cellf(&table, "%s%s", memory_node_name(node).text,
                        node->kind == MEMORY_NUMA && node->cpus == 0 ? " (no CPUs)" : "");
            for (size_t to = 0; to < matrix->count; to++)
                table_cell(&table, show_fixed(*bandwidth_cell(matrix, each, from, to),
                                              each == TABLE_LATENCY ? 3 : 0)
                                       .text);
        }
        fprintf(out, "%s%s\n", each ? "\n" : "", titles[each]);
        table_print(&table, out);
    }
}

static void print_matrix(FILE *out, const struct bandwidth *matrix, enum format format)
{
    if (format == FORMAT_TABLE) {
        print_tables(out, matrix);
    } else if (format == FORMAT_JSON) {
        AUTO_JSON json_t *json = bandwidth_to_json(matrix);
        print_json(out, json);
    } else {
        AUTO_BUF struct buf text = {0};
        starpu_write(matrix, format == FORMAT_STARPU ? TABLE_ALL_THREADS : TABLE_LATENCY, &text);
        fputs(buf_text(&text), out);
    }
}

/* The length of `path` without `suffix`, or -1 if it does not end so. */
static int stem_length(const char *path, const char *suffix)
{
    int length = (int)strlen(path) - (int)strlen(suffix);
    return length >= 0 && !strcasecmp(path + length, suffix) ? length : -1;
}

/* X.latency for X.bandwidth; otherwise NULL. */
static char *latency_path(const char *path)
{
    int length = stem_length(path, ".bandwidth");
    return length < 0 ? NULL : xasprintf("%.*s.latency", length, path);
}

static int write_file(const char *path, const struct bandwidth *matrix, enum format format,
                      struct error *error)
{
    FILE *out = fopen(path, "we");
    if (!out)
        return FAIL(error, errno, "cannot write %s: %m", path);
    print_matrix(out, matrix, format);
    return print_close(out, path, error);
}

static int write_matrix(const char *path, const struct bandwidth *matrix, enum format format,
                        struct error *error)
{
    if (format == FORMAT_STARPU_LATENCY && !has_figures(matrix, TABLE_LATENCY))
        return FAIL(error, ENOENT, "this matrix has no latencies");
    if (!path) {
        print_matrix(stdout, matrix, format);
        return 0;
    }
    int result = write_file(path, matrix, format, error);
    AUTO_FREE char *beside = latency_path(path);
    if (result >= 0 && format == FORMAT_STARPU && beside && has_figures(matrix, TABLE_LATENCY))
        result = write_file(beside, matrix, FORMAT_STARPU_LATENCY, error);
    return result;
}

static int load_text(const char *path, struct buf *text, struct error *error)
{
    int result = file_load(AT_FDCWD, path, FILE_LIMIT, text, error);
    if (result >= 0 && strlen(buf_text(text)) != text->length)
        return FAIL(error, EINVAL, "%s is not plain text; save it as ASCII or UTF-8", path);
    return result;
}

static int parse_matrix(const char *text, struct bandwidth **matrix, struct error *error)
{
    if (text[strspn(text, " \t\r\n")] != '{')
        return starpu_read_bandwidth(text, matrix, error);
    json_error_t problem;
    AUTO_JSON json_t *json = json_loads(text, 0, &problem);
    return json ? bandwidth_from_json(json, matrix, error)
                : FAIL(error, EINVAL, "line %d: %s", problem.line, problem.text);
}

static int read_files(const char *path, struct bandwidth **matrix, struct error *error)
{
    if (stem_length(path, ".latency") >= 0)
        return FAIL(error, EINVAL, "name the .bandwidth file; %s is read along with it", path);
    AUTO_BUF struct buf text = {0};
    int result = load_text(path, &text, error);
    if (result < 0)
        return result;
    if (parse_matrix(buf_text(&text), matrix, error) < 0)
        return FAIL(error, EINVAL, "%s: %s", path, error->text);

    AUTO_FREE char *beside = latency_path(path);
    if (!beside || access(beside, F_OK) < 0)
        return 0;
    buf_clear(&text);
    result = load_text(beside, &text, error);
    if (result >= 0 && starpu_read_latency(buf_text(&text), *matrix, error) < 0)
        return FAIL(error, EINVAL, "%s: %s", beside, error->text);
    return result;
}

static int fetch_stored(const char *socket, struct bandwidth **matrix, struct error *error)
{
    AUTO_JSON json_t *json = NULL;
    int result = client_get(socket, ROUTE, &json, error);
    return result < 0 ? result : bandwidth_from_json(json, matrix, error);
}

/* -EBUSY if any is running, and -ECONNREFUSED with no daemon to ask. */
static int check_no_jobs(const char *socket, struct error *error)
{
    AUTO_JSON json_t *status = NULL;
    int result = client_get(socket, "/v1/status", &status, error);
    double jobs = json_get_figure(status, "jobs_running");
    if (jobs > 0)
        return FAIL(error, EBUSY,
                    "%.0f job%s running; measuring beside jobs slows them and gives low figures. "
                    "Drain the node, or add --force",
                    jobs, jobs == 1 ? " is" : "s are");
    return result;
}

static int store(const char *socket, const struct bandwidth *matrix, struct error *error)
{
    AUTO_JSON json_t *json = bandwidth_to_json(matrix);
    int result = client_send(socket, "PUT", ROUTE, json, NULL, error);
    if (result >= 0)
        fputs("Stored in the daemon.\n", stderr);
    return result;
}

/* The measurement has succeeded even if there is no daemon, or we may not store its matrix. */
static int store_measured(const char *socket, const struct bandwidth *matrix, bool force)
{
    struct error error;
    int result = force ? 0 : check_no_jobs(socket, &error);
    if (result >= 0)
        result = store(socket, matrix, &error);
    if (result < 0)
        complain("the result was not stored: %s", error.text);
    return result >= 0 || result == -ECONNREFUSED || result == -EPERM ? 0 : EXIT_FAILURE;
}

static int measure(const char *socket, int64_t bytes, bool force, struct bandwidth **matrix,
                   struct error *error)
{
    int result = force ? 0 : check_no_jobs(socket, error);
    if (result == -ECONNREFUSED)
        complain("no daemon answers, so running jobs were not checked for");
    else if (result < 0)
        return result;
    return bandwidth_measure((size_t)bytes >> 20 << 20, matrix, error);
}

int cmd_bandwidth(int argc, char **argv)
{
    const char *format_name = NULL, *output = NULL, *size = NULL;
    bool force = false;
    const struct flag flags[] = {
        {"format", "FORMAT", "table, json, starpu or starpu-latency", .text = &format_name},
        {"output", "FILE", "write it here; StarPU's X.bandwidth gets its X.latency too",
         .text = &output},
        {"size", "BYTES", "copy this much at a time, such as 1G", .text = &size},
        {"force", NULL, "measure although jobs are running", .set = &force},
        {0}};
    const struct usage usage = {
        "bandwidth measure\nbandwidth show [FILE]\nbandwidth store FILE",
        "Measures bandwidth and latency between memory nodes and GPUs, and stores them in the "
        "daemon. Shows the stored matrix, or that in a StarPU .bandwidth file. Stores such a file, "
        "or one in JSON, as this node's matrix.",
        flags, .least = 1, .most = 2};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    bool measuring = streq(args.operands[0], "measure");
    bool storing = streq(args.operands[0], "store");
    const char *file = args.operands[1];
    if (measuring ? file != NULL : storing ? !file : !streq(args.operands[0], "show"))
        return usage_error("expected \"measure\", \"show\", \"show FILE\" or \"store FILE\"");

    int format = args.json ? FORMAT_JSON : FORMAT_TABLE;
    if (output && !args.json && stem_length(output, ".bandwidth") >= 0)
        format = FORMAT_STARPU;
    if (format_name)
        for (format = 0;
             format < FORMAT_COUNT && strcasecmp(format_name, format_names[format]) != 0;)
            format++;
    if (format == FORMAT_COUNT)
        return usage_error("--format takes table, json, starpu or starpu-latency");
    struct error error;
    int64_t bytes = 0;
    if (size && (size_parse(size, &bytes, &error) < 0 || bytes < 1 << 20))
        return usage_error("--size takes a size of at least 1M");

    AUTO(bandwidth_free) struct bandwidth *matrix = NULL;
    int result = measuring ? measure(args.socket, bytes, force, &matrix, &error)
                 : file    ? read_files(file, &matrix, &error)
                           : fetch_stored(args.socket, &matrix, &error);
    if (result >= 0 && storing)
        result = store(args.socket, matrix, &error);
    if (result < 0)
        return complain("%s", error.text);
    int status = measuring ? store_measured(args.socket, matrix, force) : 0;
    return write_matrix(output, matrix, format, &error) < 0 ? complain("%s", error.text) : status;
}
