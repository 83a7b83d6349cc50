#include "cli/output/html.h"

#include <time.h>

#include "cli/client/client.h"
#include "cli/output/print.h"
#include "lib/util/alloc.h"
#include "lib/util/embedded.h"

extern const struct embedded report_files[];

static json_t *ask(const char *socket, const char *path)
{
    struct error error;
    json_t *answer = NULL;
    if (client_get(socket, path, &answer, &error) < 0)
        return json_pack("{so}", "error", json_text(error.text));
    return answer;
}

static void copy_parameter(struct buf *path, const char *name, const json_t *value)
{
    AUTO_FREE char *text = json_is_integer(value) ? json_dumps(value, JSON_ENCODE_ANY) : NULL;
    url_add_parameter(path, name, text);
}

static json_t *gather_answers(const char *socket, json_t *run)
{
    static const char *const parts[] = {"/series", "/cpus", "/threads"};
    json_t *answers =
        json_pack("{so sO so so}", "time", json_time(time(NULL) * US_PER_S), "run", run, "status",
                  ask(socket, "/v1/status"), "events", ask(socket, "/v1/events"));
    /* Reports get shared, so this keeps only the part of the status that explains missing
     * figures. */
    const json_t *status = json_object_get(answers, "status");
    json_object_set_new(answers, "status",
                        json_pack("{sO? sO?}", "host", json_object_get(status, "host"), "sources",
                                  json_object_get(status, "sources")));
    const char *id = json_get_text(run, "id");
    for (size_t i = 0; i < ARRAY_LEN(parts) && !json_object_get(run, "per_node"); i++) {
        AUTO_BUF struct buf path = {0};
        url_add_path(&path, "/v1/jobs/", id ? id : "", parts[i]);
        copy_parameter(&path, "run", json_object_get(run, "run"));
        copy_parameter(&path, "uid", json_object_get(run, "scope"));
        url_add_parameter(&path, "host", json_get_text(run, "host"));
        json_object_set_new(answers, parts[i] + 1, ask(socket, path.data));
    }
    return answers;
}

/* With no "<" in it, nothing in the data can end its element or open a comment. */
static void print_answers(FILE *out, const json_t *answers)
{
    AUTO_FREE char *text = printable_json(answers, JSON_STYLE | JSON_COMPACT);
    fputs("<script id=\"report\" type=\"application/json\">", out);
    for (const char *at = text; *at; at++)
        if (*at == '<')
            fputs("\\u003c", out);
        else
            putc(*at, out);
    fputs("</script>\n", out);
}

static void print_page(FILE *out, const json_t *answers)
{
    fputs("<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
          "<link rel=\"icon\" href=\"data:,\">\n<title>coretally</title>\n<body>\n"
          "<noscript>This report needs JavaScript.</noscript>\n",
          out);
    print_answers(out, answers);
    for (const struct embedded *file = report_files; file->name; file++) {
        const char *tag = streq(strrchr(file->name, '.'), ".css") ? "style" : "script";
        fprintf(out, "<%s>\n%s</%s>\n", tag, file->data, tag);
    }
}

int html_write_report(const char *socket, json_t *run, const char *path, struct error *error)
{
    AUTO_JSON json_t *answers = gather_answers(socket, run);
    FILE *out = streq(path, "-") ? stdout : fopen(path, "we");
    if (!out)
        return FAIL(error, errno, "cannot write %s: %m", path);
    print_page(out, answers);
    return out == stdout ? 0 : print_close(out, path, error);
}
