#include <inttypes.h>
#include <sys/file.h>

#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "cli/output/print.h"
#include "collectors/file.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define PAGE_RUNS 1000

struct export
{
    const char *socket;
    FILE *out;
    int64_t cursor; /* of the last run written */
};

static int export_csv(struct export *export, struct error *error)
{
    AUTO_CSV_PAGES struct csv_pages pages = {0};
    AUTO_FREE char *after = xasprintf("%" PRId64, export->cursor);
    int result = client_get_csv(export->socket, "/v1/export", SIZE_MAX, after, &pages, error);
    if (result < 0)
        return result;
    AUTO_FREE char *last = csv_pages_last(&pages, "cursor");
    if (last)
        text_to_int(last, 0, INT64_MAX, &export->cursor);
    return csv_pages_print(&pages, export->out, error);
}

static int export_lines(struct export *export, struct error *error)
{
    AUTO_BUF struct buf page = {0};
    while (!ferror(export->out)) {
        AUTO_FREE char *path =
            xasprintf("/v1/export?after=%" PRId64 "&limit=%d", export->cursor, PAGE_RUNS);
        int result = client_exchange(export->socket, "GET", path, NULL, &page, error);
        if (result < 0 || !page.length ||
            (result = client_advance(&page, "cursor", &export->cursor, error)) < 0)
            return result;
        print_data(export->out, page.data);
    }
    return 0;
}

/* Opens and locks the state file, so that two exports cannot use the same cursor at once. */
static int open_state(const char *path, int64_t *cursor, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return FAIL(error, errno, "cannot open %s: %s", path, strerror(errno));
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return FAIL(error, EBUSY, "another export is using %s", path);
    char text[64];
    int length = file_reread(fd, text, sizeof(text));
    if (length < 0 || (length > 0 && !text_to_int(text_trim(text), 0, INT64_MAX, cursor)))
        return FAIL(error, EINVAL, "%s holds no cursor; remove it to export everything again",
                    path);
    return take_fd(&fd);
}

/* One small write of a fixed length, so the file holds the old cursor or the new. */
static int save_state(int fd, const char *path, int64_t cursor, struct error *error)
{
    AUTO_FREE char *text = xasprintf("%019" PRId64 "\n", cursor);
    ssize_t length = (ssize_t)strlen(text);
    if (pwrite(fd, text, (size_t)length, 0) != length || ftruncate(fd, length) < 0 || fsync(fd) < 0)
        return FAIL(error, errno, "cannot write %s: %s", path, strerror(errno));
    return 0;
}

/* Pipes and terminals cannot be synced, and need not be. */
static int make_durable(FILE *out, const char *name, struct error *error)
{
    if (fflush(out) != 0 || ferror(out) || (fsync(fileno(out)) < 0 && errno != EINVAL))
        return FAIL(error, errno, "cannot write %s: %s", name, strerror(errno));
    return 0;
}

/* Runs are added to an incremental file, since the ones in it may not have been collected yet. */
static int open_output(const char *path, bool incremental, bool csv, FILE **out,
                       struct error *error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (incremental ? O_APPEND : O_TRUNC), 0640);
    if (fd < 0 || !(*out = fdopen(fd, incremental ? "a" : "w")))
        return FAIL(error, errno, "cannot write %s: %s", path, strerror(errno));
    if (csv && lseek(fd, 0, SEEK_END) > 0)
        return FAIL(error, EEXIST, "%s holds an earlier table; move it away or name a new file",
                    path);
    return 0;
}

static int run_export(struct export *export, const char *output, const char *state, bool csv,
                      struct error *error)
{
    AUTO_CLOSE int state_fd = state ? open_state(state, &export->cursor, error) : -1;
    if (state && state_fd < 0)
        return state_fd;
    /* Ask the daemon before opening the output, so that a failure does not truncate an existing
     * file. */
    AUTO_JSON json_t *status = NULL;
    AUTO_FCLOSE FILE *file = NULL;
    int result = client_get(export->socket, "/v1/status", &status, error);
    if (result == 0 && output)
        result = open_output(output, state != NULL, csv, &file, error);
    if (result < 0)
        return result;

    off_t start = file ? lseek(fileno(file), 0, SEEK_END) : -1;
    export->out = file ? file : stdout;
    if (file)
        setbuf(file, NULL);
    result = csv ? export_csv(export, error) : export_lines(export, error);
    if (result == 0 && (file || state))
        result = make_durable(export->out, file ? output : "standard output", error);
    /* A partial line would corrupt the first run that the next export appends. */
    if (result < 0 && start >= 0 && ftruncate(fileno(file), start) < 0)
        error_format(error, "%s; %s may end in half a line", error->text, output);
    return result == 0 && state ? save_state(state_fd, state, export->cursor, error) : result;
}

int cmd_export(int argc, char **argv)
{
    const char *output = NULL, *state = NULL, *after = NULL, *format = NULL;
    bool csv = false;
    const struct flag flags[] = {
        {"output", "FILE", "write there; with --state, add to it", .text = &output, .letter = 'o'},
        {"state", "FILE", "only what is new since the last export with this file", .text = &state},
        {"after", "CURSOR", "only what follows the run with that cursor", .text = &after},
        {"format", "NAME", "jsonl (the default) or csv", .text = &format},
        {"csv", NULL, "the same as --format csv", .set = &csv},
        {0},
    };
    const struct usage usage = {
        "export [FLAG...]",
        "Writes the runs that have ended as JSON Lines, for 'coretally import'; or as CSV, for\n"
        "other tools. A run that changes later is written again.",
        flags};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    struct export export = {args.socket};
    if (!args_integer("after", after, 0, INT64_MAX, &export.cursor))
        return EXIT_USAGE;
    if (format && !streq(format, "csv") && !streq(format, "jsonl") && !streq(format, "json"))
        return usage_error("--format is jsonl or csv, not \"%s\"", format);
    csv |= streq(format, "csv");
    if (csv && args.json)
        return usage_error("choose one of --csv and --json");
    if (after && state)
        return usage_error("choose one of --after and --state");
    struct error error;
    return run_export(&export, streq(output, "-") ? NULL : output, state, csv, &error) < 0
               ? complain("%s", error.text)
               : 0;
}
