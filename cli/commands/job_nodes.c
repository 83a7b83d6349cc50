#include "cli/commands/job_nodes.h"

#include "cli/client/cluster.h"
#include "cli/output/print.h"
#include "lib/analysis/slow_node.h"
#include "lib/profile/profile_format.h"
#include "lib/profile/profile_json.h"
#include "lib/runs/merge.h"
#include "lib/text/answer.h"
#include "lib/util/alloc.h"
#include "lib/util/timefmt.h"

#define DEFAULT_TIMEOUT "5s"
#define LONGEST_TIMEOUT_NS (600 * NS_PER_S)
/* Allows for clocks and prologs that are a little apart; schedulers requeue far more slowly. */
#define SKEW_US (10 * US_PER_S)

struct reply {
    struct run *run;
    char *reason; /* why there is no run */
    bool answered;
    bool stands_in; /* for an array whose own id is no job of this node */
};

static void take_reply(void *context, size_t node, int result, json_t *answer, const char *reason)
{
    struct reply *reply = (struct reply *)context + node;
    /* Counts are integers. Any other counter is derived, and may be a ratio, which has no sum. */
    const char *name;
    json_t *counters = json_object_get(answer, "counters"), *value;
    json_object_foreach (counters, name, value)
        if (json_is_real(value) && json_real_value(value) < 0x1p63)
            json_object_set_new(counters, name, json_null());

    struct error error;
    if (result == 0 && run_from_json(answer, &reply->run, &error) < 0)
        reason = error.text;
    reply->stands_in = reply->run && json_object_get(answer, "array") &&
                       !streq(reply->run->id, reply->run->array_job_id);
    reply->answered = reply->run || result == -ENOENT;
    reply->reason = xstrdup(result == -ENOENT ? "no such job there" : reason);
}

static bool belongs_with(const struct run *run, const struct run *latest)
{
    /* An import never merges ids that users chose. Here the caller has named the nodes, so such ids
     * are merged too. */
    struct run early = *latest, other = *run;
    early.start_us -= SKEW_US;
    early.scope = other.scope = SCOPE_SYSTEM;
    return run->scope == latest->scope && run_same_job(&early, &other);
}

/* Whether an earlier reply had this very run: two of the names then lead to one daemon. */
static bool is_repeat(json_t *seen, const struct run *run)
{
    if (!run->daemon_id)
        return false;
    AUTO_FREE char *node = xasprintf("%s %s", run->daemon_id, run->host ? run->host : "");
    bool repeat = json_object_get(seen, node);
    json_object_set_new(seen, node, json_true());
    return repeat;
}

/* Moves the runs of the job's latest attempt to `runs`. A node may still hold an earlier one, from
 * before a requeue. */
static void select_runs(const struct hostlist *nodes, struct reply *replies, struct run_list *runs)
{
    const struct run *latest = NULL;
    bool any_own = false;
    for (size_t i = 0; i < nodes->count; i++)
        any_own |= replies[i].run && !replies[i].stands_in;
    for (size_t i = 0; i < nodes->count; i++)
        if (replies[i].run && !(any_own && replies[i].stands_in) &&
            (!latest || replies[i].run->start_us > latest->start_us))
            latest = replies[i].run;
    AUTO_JSON json_t *seen = json_object();
    for (size_t i = 0; latest && i < nodes->count; i++) {
        struct run *run = replies[i].run;
        if (run && is_repeat(seen, run)) {
            replace_string(&replies[i].reason, "the same daemon as another name in the list");
        } else if (run && belongs_with(run, latest)) {
            replace_string(&run->host, nodes->names[i]);
            run_list_add(runs, TAKE(replies[i].run));
        } else if (run) {
            replace_string(&replies[i].reason,
                           replies[i].stands_in
                               ? "only other tasks of that array ran there"
                               : "only an earlier run, or another user's, has that id");
        }
    }
}

static json_t *list_left_out(const struct hostlist *nodes, const struct reply *replies,
                             bool answered)
{
    json_t *list = json_array();
    for (size_t i = 0; i < nodes->count; i++)
        if (replies[i].reason && replies[i].answered == answered)
            json_array_append_new(list, json_pack("{ss so}", "node", nodes->names[i], "reason",
                                                  json_text(replies[i].reason)));
    return list;
}

static json_t *merge_replies(const struct hostlist *nodes, struct reply *replies)
{
    AUTO_RUN_LIST struct run_list runs = {0};
    select_runs(nodes, replies, &runs);
    AUTO(metrics_unref) struct metrics *metrics = metrics_builtin();
    AUTO_RUN struct run *whole = runs.count ? run_merge_all(&runs) : NULL;
    struct slow_nodes slow = {.count = 0};
    slow_nodes_of_job(&runs, &slow);
    if (whole)
        whole->slow_nodes = &slow;
    json_t *job = whole ? run_to_json(whole, metrics, NULL) : json_object();
    json_object_set_new(job, "per_node", run_nodes_to_json(&runs, metrics));
    json_object_set_new(job, "unanswered", list_left_out(nodes, replies, false));
    json_object_set_new(job, "without_job", list_left_out(nodes, replies, true));
    return job;
}

static void print_by_reason(FILE *out, const char *lead, const json_t *list)
{
    AUTO_JSON json_t *by_reason = json_object();
    size_t i;
    json_t *item, *names;
    json_array_foreach (list, i, item) {
        const char *reason = json_get_text(item, "reason");
        if (!json_object_get(by_reason, reason))
            json_object_set_new(by_reason, reason, json_array());
        json_array_append(json_object_get(by_reason, reason), json_object_get(item, "node"));
    }
    const char *reason;
    json_object_foreach (by_reason, reason, names) {
        AUTO_BUF struct buf text = {0};
        json_array_foreach (names, i, item)
            buf_printf(&text, "%s ", json_string_value(item));
        buf_printf(&text, "(%s)", reason);
        print_wrapped(out, lead, text.data);
    }
}

void job_print_left_out(FILE *out, const json_t *job)
{
    print_by_reason(out, "Did not answer: ", json_object_get(job, "unanswered"));
    print_by_reason(out, "Left out: ", json_object_get(job, "without_job"));
}

static int judge(size_t asked, json_t *merged, json_t **job)
{
    size_t silent = json_array_size(json_object_get(merged, "unanswered"));
    size_t found = json_array_size(json_object_get(merged, "per_node"));
    if (!found) {
        job_print_left_out(stderr, merged);
        return complain("no node gave a run of that job");
    }
    *job = json_incref(merged);
    if (silent)
        return complain("%zu of %zu nodes did not answer; the figures are those of %zu", silent,
                        asked, found);
    return 0;
}

/* The nodes that the flags name, and how to ask them. */
struct survey {
    struct hostlist nodes;
    char *token;
    struct cluster_options options;
};

static void survey_release(struct survey *survey)
{
    hostlist_release(&survey->nodes);
    free(survey->token);
}
#define AUTO_SURVEY __attribute__((cleanup(survey_release)))

/* Gives the exit status, having said what went wrong. */
static int survey_prepare(struct survey *survey, const struct nodes_flags *flags)
{
    struct error error;
    if (hostlist_expand(flags->nodes, &survey->nodes, &error) < 0)
        return usage_error("--nodes: %s", error.text);
    int64_t timeout_ns;
    if (duration_parse(flags->timeout ? flags->timeout : DEFAULT_TIMEOUT, &timeout_ns, NULL) < 0 ||
        timeout_ns < NS_PER_MS || timeout_ns > LONGEST_TIMEOUT_NS)
        return usage_error("--timeout takes a duration from 1ms to 10m, not \"%s\"",
                           flags->timeout);
    if (cluster_read_token(flags->token_file, &survey->token, &error) < 0)
        return complain("%s", error.text);
    survey->options =
        (struct cluster_options){survey->token, flags->cacert, (int)(timeout_ns / NS_PER_MS)};
    return 0;
}

static int ask_for_job(const struct survey *survey, const char *path, json_t **job)
{
    struct error error;
    const struct hostlist *nodes = &survey->nodes;
    AUTO_FREE struct reply *replies = xcalloc(nodes->count, sizeof(*replies));
    int result = cluster_get(nodes, path, &survey->options, take_reply, replies, &error);
    AUTO_JSON json_t *merged = merge_replies(nodes, replies);
    for (size_t i = 0; i < nodes->count; i++) {
        run_free(replies[i].run);
        free(replies[i].reason);
    }
    return result < 0 ? complain("%s", error.text) : judge(nodes->count, merged, job);
}

int job_from_nodes(const char *path, const struct nodes_flags *flags, json_t **job)
{
    AUTO_SURVEY struct survey survey = {0};
    int status = survey_prepare(&survey, flags);
    return status ? status : ask_for_job(&survey, path, job);
}

struct profile_replies {
    const struct hostlist *nodes;
    json_t *wanted; /* the names of the job's nodes that have not given theirs, as members */
    struct profile *sum;
};

static void take_profile(void *context, size_t node, int result, json_t *answer,
                         UNUSED const char *reason)
{
    struct profile_replies *replies = context;
    const char *name = replies->nodes->names[node];
    AUTO_PROFILE struct profile *profile = result == 0 ? profile_from_json(answer, NULL) : NULL;
    if ((profile || json_get_figure(answer, "samples") == 0) &&
        json_object_del(replies->wanted, name) == 0 && profile)
        profile_add_node(replies->sum, profile, name);
}

int job_profile_from_nodes(const char *job_path, const char *profile_path,
                           const struct nodes_flags *flags, json_t **answer)
{
    AUTO_SURVEY struct survey survey = {0};
    AUTO_JSON json_t *job = NULL, *wanted = json_object();
    int status = survey_prepare(&survey, flags);
    if (!status)
        status = ask_for_job(&survey, job_path, &job);
    if (!job)
        return status;
    const json_t *per_node = json_object_get(job, "per_node");
    for (size_t i = 0; i < json_array_size(per_node); i++)
        json_object_set_new(wanted, json_get_text(json_array_get(per_node, i), "host"),
                            json_true());

    struct error error;
    AUTO_PROFILE struct profile *sum = profile_new();
    struct profile_replies replies = {&survey.nodes, wanted, sum};
    if (cluster_get(&survey.nodes, profile_path, &survey.options, take_profile, &replies, &error) <
        0)
        return complain("%s", error.text);

    static const char *const kept[] = {"id",     "state",      "limits",     "nodes",
                                       "reason", "unanswered", "without_job"};
    *answer = json_object();
    for (size_t i = 0; i < ARRAY_LEN(kept); i++)
        json_object_set(*answer, kept[i], json_object_get(job, kept[i]));
    size_t silent = json_object_size(wanted);
    json_object_set_new(*answer, "merged_nodes",
                        json_integer((json_int_t)(json_array_size(per_node) - silent)));
    profile_add_members(*answer, sum, json_get_figure(job, "cpu_s"));
    json_object_set_new(*answer, "ranks", profile_ranks_json(sum));
    return silent ? complain("%zu of the job's nodes gave no profile, such as %s", silent,
                             json_object_iter_key(json_object_iter(wanted)))
                  : status;
}
