#include "cli/commands/commands.h"
#include "cli/commands/query.h"
#include "cli/output/print.h"
#include "lib/text/answer.h"
#include "lib/util/timefmt.h"

static int request(const struct args *args, const char *path, const json_t *body)
{
    struct error error;
    AUTO_JSON json_t *answer = NULL;
    if (client_send(args->socket, "POST", path, body, &answer, &error) < 0)
        return complain("%s", error.text);
    const char *until = json_get_text(answer, "paused_until");
    if (args->json)
        print_json(stdout, answer);
    else if (!json_is_true(json_object_get(answer, "paused")))
        puts("Counting with the PMU again.");
    else if (until)
        printf("The PMU is free until %s, or 'coretally resume'.\n", show_time(until).text);
    else
        puts("The PMU stays free until the job that asked for it ends.");
    return 0;
}

int cmd_pause(int argc, char **argv)
{
    const char *duration = NULL;
    const struct flag flags[] = {
        {"for", "DURATION", "how long, such as 30s, 10m or 2h (default: 1h)", .text = &duration},
        {0},
    };
    const struct usage usage = {
        "pause [--for DURATION]",
        "Gives the hardware counters back, for a profiler that needs them all, and closes NVIDIA\n"
        "GPUs, for a reset. CPU time, software events and other energy carry on, and the gap "
        "shows\n"
        "in each run's coverage. For admins.",
        flags};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    AUTO_JSON json_t *body = json_object();
    if (duration)
        json_object_set_new(body, "for", json_text(duration));
    struct error error = {"it must be longer than 0"};
    int64_t duration_ns;
    if (duration && (duration_parse(duration, &duration_ns, &error) < 0 || duration_ns <= 0))
        return usage_error("--for: %s", error.text);
    return request(&args, "/v1/pause", body);
}

int cmd_resume(int argc, char **argv)
{
    const struct usage usage = {"resume", "Ends a pause early. For admins."};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    return request(&args, "/v1/resume", NULL);
}
