#include "cli/client/client.h"
#include "cli/commands/args.h"
#include "cli/commands/commands.h"
#include "cli/commands/fields.h"
#include "cli/hook/environment.h"
#include "cli/output/print.h"
#include "lib/util/alloc.h"

static int post(const struct args *args, const char *id, const json_t *body, json_t **run,
                struct error *error)
{
    AUTO_BUF struct buf path = {0};
    if (id)
        url_add_path(&path, "/v1/jobs/", id, "/tags");
    return client_send(args->socket, "POST", id ? path.data : "/v1/tags", body, run, error);
}

int cmd_tag(int argc, char **argv)
{
    const char *id = NULL;
    const struct flag flags[] = {
        {"job", "ID", "a running job of yours on this node (default: the one that this runs in)",
         .text = &id},
        {0},
    };
    const struct usage usage = {
        "tag [--job ID] KEY=VALUE...",
        "Tags the job that this command runs in, for scaling studies and comparisons. Its other\n"
        "tags stay, and KEY= takes one away.",
        flags, .least = 1, .most = ANY_NUMBER};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    struct error error;
    AUTO_JSON json_t *body = json_object(), *run = NULL, *unused = json_object();
    for (char **operand = args.operands; *operand; operand++)
        if (fields_set(body, "tag", **operand ? *operand : "=", &error) < 0)
            return usage_error("tag %s", error.text);
    int result = post(&args, id, body, &run, &error);
    /* Where the scheduler makes no cgroups, only its variables tell which job this is. */
    AUTO_FREE char *named = result == -ENOENT && !id ? environment_read(NULL, false, unused) : NULL;
    if (named)
        result = post(&args, named, body, &run, &error);
    if (result < 0)
        return complain("%s", error.text);
    if (args.json)
        print_json(stdout, run);
    return 0;
}
