#include "cli/output/html.h"

#include <time.h>

#include "cli/client/client.h"
#include "cli/output/print.h"
#include "lib/text/answer.h"
#include "lib/text/labels.h"
#include "lib/text/words.h"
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

/* Reports get shared, so they keep only what explains a missing figure. */
static json_t *ask_only(const char *socket, const char *path, const char *member)
{
    AUTO_JSON json_t *answer = ask(socket, path);
    return json_pack("{sO?}", member, json_object_get(answer, member));
}

static json_t *ask_part(const char *socket, const json_t *run, const char *part)
{
    AUTO_BUF struct buf path = {0};
    url_add_path(&path, "/v1/jobs/", text_or(run, "id", ""), part);
    copy_parameter(&path, "run", json_object_get(run, "run"));
    copy_parameter(&path, "uid", json_object_get(run, "scope"));
    url_add_parameter(&path, "host", text_or(run, "daemon_id", json_get_text(run, "host")));
    json_t *answer = ask(socket, path.data);
    /* A job that --nodes put together is more than what this daemon has of it. */
    if (json_object_get(run, "per_node") && !json_is_null(json_object_get(answer, "host"))) {
        json_decref(answer);
        return json_pack("{ss}", "error", "it stays on each node");
    }
    return answer;
}

static json_t *gather_answers(const char *socket, const json_t *run)
{
    json_t *answers = json_pack(
        "{so so so so so so so so}", "time", json_time(time(NULL) * US_PER_S), "run",
        json_deep_copy(run), "labels", labels_to_json(), "status",
        ask_only(socket, "/v1/status", "sources"), "topology",
        ask_only(socket, "/v1/topology", "has_imported_runs"), "events", ask(socket, "/v1/events"),
        "bandwidth", ask(socket, "/v1/bandwidth"), "series", ask_part(socket, run, "/series"));
    json_object_set_new(answers, "profile", ask_part(socket, run, "/profile"));
    if (!json_object_get(run, "per_node")) {
        json_object_set_new(answers, "cpus", ask_part(socket, run, "/cpus"));
        json_object_set_new(answers, "threads", ask_part(socket, run, "/threads"));
    }
    words_add(answers);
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
