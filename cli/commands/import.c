#include <sys/mman.h>
#include <sys/stat.h>

#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "cli/output/print.h"
#include "collectors/file.h"
#include "lib/runs/json_lines.h"
#include "lib/text/answer.h"
#include "lib/util/alloc.h"

/* The daemon holds a batch in memory and in one transaction. */
#define BATCH_BYTES (4 << 20)
#define PIPE_LIMIT ((size_t)2 << 30)

struct piece {
    const char *path;
    size_t start, size;
};

struct import {
    const char *socket;
    json_t *counts;
    int refused;          /* files */
    struct buf batch;     /* small files, which go together */
    struct piece *pieces; /* where each is in the batch */
    size_t n_pieces;
};

struct input {
    struct buf piped;
    void *mapped;
    struct run_lines lines;
    size_t *cuts, n_cuts; /* where its batches end */
};

static void input_release(struct input *input)
{
    if (input->mapped)
        munmap(input->mapped, input->lines.size);
    buf_release(&input->piped);
    run_lines_release(&input->lines);
    free(input->cuts);
}
#define AUTO_INPUT __attribute__((cleanup(input_release)))

static int input_open(struct input *input, const char *path, struct error *error)
{
    AUTO_CLOSE int fd = streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return FAIL(error, errno, "%s", strerror(errno));
    if (S_ISREG(info.st_mode) && info.st_size > BATCH_BYTES) {
        void *mapped = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
        if (mapped == MAP_FAILED)
            return FAIL(error, errno, "%s", strerror(errno));
        input->mapped = mapped;
        input->lines = (struct run_lines){mapped, (size_t)info.st_size};
        return 0;
    }
    int result = file_drain(fd, PIPE_LIMIT, &input->piped);
    if (result == -EFBIG)
        return FAIL(error, EFBIG, "over %zu GiB came through a pipe; use a file", PIPE_LIMIT >> 30);
    input->lines = (struct run_lines){buf_text(&input->piped), input->piped.length};
    return result < 0 ? FAIL(error, -result, "%s", strerror(-result)) : 0;
}

/* Reads every run as the daemon will, so that a bad file is refused before any of it is sent. */
static int input_check(struct input *input, struct error *error)
{
    struct run_lines *lines = &input->lines;
    for (size_t start = 0;;) {
        AUTO_RUN struct run *run = NULL;
        int64_t cursor;
        int result = run_lines_next(lines, &run, &cursor, error);
        if (result < 0)
            return result;
        if (result == 0 || (!lines->in_list && lines->at - start >= BATCH_BYTES))
            *APPEND(input->cuts, input->n_cuts) = start = lines->at;
        if (result == 0)
            return 0;
    }
}

static int send_text(struct import *import, const char *text, size_t size, struct error *error)
{
    AUTO_FREE char *body = xstrndup(text, size);
    AUTO_BUF struct buf reply = {0};
    int result = client_exchange(import->socket, "POST", "/v1/import", body, &reply, error);
    if (result < 0)
        return result;
    AUTO_JSON json_t *answer = json_loads(buf_text(&reply), 0, NULL);
    const char *name;
    json_t *count;
    json_object_foreach (import->counts, name, count)
        json_integer_set(count, json_integer_value(count) +
                                    json_integer_value(json_object_get(answer, name)));
    return 0;
}

static int refuse(struct import *import, const char *path, const struct error *error)
{
    complain("%s: %s\nNothing was imported from it.", streq(path, "-") ? "standard input" : path,
             error->text);
    import->refused++;
    return 0;
}

/* This function and the next two return an error only if the daemon fails. A bad file is reported
 * through refuse(), and the import goes on. */
static int send_checked(struct import *import, const char *path, struct input *input,
                        struct error *error)
{
    if (input_check(input, error) < 0)
        return refuse(import, path, error);
    int result = 0;
    for (size_t i = 0, start = 0; i < input->n_cuts && result == 0; start = input->cuts[i++])
        result = send_text(import, input->lines.text + start, input->cuts[i] - start, error);
    return result;
}

/* The daemon stores all of a batch or none. Only after a refusal are its files checked here, to
 * find the bad one. */
static int send_batch(struct import *import, struct error *error)
{
    const char *text = buf_text(&import->batch);
    int result = import->n_pieces ? send_text(import, text, import->batch.length, error) : 0;
    if (result == -EINVAL) {
        result = 0;
        for (size_t i = 0; i < import->n_pieces && result == 0; i++) {
            const struct piece *piece = &import->pieces[i];
            AUTO_INPUT struct input input = {.lines = {text + piece->start, piece->size}};
            result = send_checked(import, piece->path, &input, error);
        }
    }
    buf_clear(&import->batch);
    import->n_pieces = 0;
    return result;
}

static int import_file(struct import *import, const char *path, struct error *error)
{
    AUTO_INPUT struct input input = {.lines = {""}};
    if (input_open(&input, path, error) < 0)
        return refuse(import, path, error);
    const char *text = input.lines.text;
    size_t size = input.lines.size;
    int result = import->batch.length + size > BATCH_BYTES ? send_batch(import, error) : 0;
    if (result < 0)
        return result;
    /* A NUL would cut the request short, so such a file goes through the check, which names the
     * line. */
    if (size > BATCH_BYTES || memchr(text, '\0', size))
        return send_checked(import, path, &input, error);
    *APPEND(import->pieces, import->n_pieces) = (struct piece){path, import->batch.length, size};
    buf_add(&import->batch, text, size);
    buf_putc(&import->batch, '\n');
    return 0;
}

int cmd_import(int argc, char **argv)
{
    const struct usage usage = {
        "import FILE...",
        "Adds the runs that 'coretally export' wrote on other nodes; - is standard input. The\n"
        "nodes' runs of one job become one run, and importing a run again changes nothing. A file\n"
        "with a bad line is left out whole. For admins.",
        .least = 1, .most = ANY_NUMBER};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    AUTO_JSON json_t *counts =
        json_pack("{si si si si}", "runs", 0, "added", 0, "updated", 0, "unchanged", 0);
    struct import import = {.socket = args.socket, .counts = counts};
    struct error error;
    int result = 0;
    for (char **path = args.operands; *path && result == 0; path++)
        result = import_file(&import, *path, &error);
    if (result == 0)
        result = send_batch(&import, &error);
    buf_release(&import.batch);
    free(import.pieces);

    double runs = json_get_figure(counts, "runs");
    if (args.json)
        print_json(stdout, counts);
    else if (runs > 0 || (result == 0 && !import.refused))
        printf("%.0f run%s: %s added, %s updated, %s unchanged\n", runs, plural(runs),
               show_member(counts, "added").text, show_member(counts, "updated").text,
               show_member(counts, "unchanged").text);
    if (result < 0)
        return complain("%s", error.text);
    return import.refused ? EXIT_FAILURE : EXIT_SUCCESS;
}
