/* The profile of a run, of an application, and of all applications. */
#include "daemon/api/handlers.h"
#include "daemon/api/snapshot_inputs.h"
#include "lib/profile/profile_json.h"
#include "lib/runs/figures.h"
#include "lib/util/alloc.h"
#include "store/runs/profile_sums.h"

#define NO_SAMPLE "too little ran for a sample, or profiles were off"

static const char *lack_of_samples(const struct profile *profile, const char *none)
{
    if (!profile || !profile->samples)
        return none;
    return profile->samples < PROFILE_ENOUGH_SAMPLES ? "there are too few samples to rely on"
                                                     : NULL;
}

/* Takes the answer, and gives it in the form that was asked for. */
static int finish_answer(const struct request *request, json_t *given, json_t **body,
                         struct error *error)
{
    AUTO_JSON json_t *answer = given;
    const char *form = parameter_text(request, "export");
    if (form && (!streq(form, "speedscope") || wants_csv(request)))
        return FAIL(error, EINVAL, "export must be speedscope, and has no CSV");
    if (wants_csv(request))
        json_put(answer, "blank",
                 json_pack("{sn sn sn sn sn sn}", "name", "module", "category", "share", "margin",
                           "cpu_s"));
    const char *title = request->name ? request->name : "all applications";
    *body = form ? profile_speedscope_json(answer, title) : TAKE(answer);
    return 0;
}

static int answer_job_profile(struct view *view, json_t **body, struct error *error)
{
    AUTO_RUN struct run *run = NULL;
    int r = run_query_find(view, RUN_PROFILE | RUN_TIMELINE, &run, error);
    if (r < 0)
        return r;
    const char *none = run->pruned_us ? "its profile was pruned" : NO_SAMPLE;
    json_t *answer = view_heading(run, lack_of_samples(run->profile, none));
    json_put(answer, "nodes", json_known(run->nodes));
    json_put(answer, "merged_nodes", json_known(run->merged_nodes));
    profile_add_members(answer, run->profile, run->cpu_s);
    json_put(answer, "ranks", profile_ranks_json(run->profile));
    json_put(answer, "over_time", profile_over_time_json(run->timeline));
    return finish_answer(view->request, answer, body, error);
}

int handle_job_profile(struct request *request, struct error *error)
{
    return view_reply(request, answer_job_profile, "functions", error);
}

/* As for a snapshot's ratios, an application's nested runs count. Among all applications they would
 * count twice. */
static int add_cpu_time(const struct snapshot_inputs *inputs, const char *app, double *cpu_s,
                        bool *known, struct error *error)
{
    AUTO_SNAPSHOT struct snapshot snapshot = {.without_spreads = true};
    int r = snapshot_inputs_add(inputs, app, &snapshot, error);
    for (size_t i = 0; i < snapshot.n_groups; i++)
        if (inputs->filter.app || !snapshot.groups[i].nested)
            *cpu_s = add_measured(*cpu_s, snapshot.groups[i].totals[TOTAL_CPU_S]);
    *known |= snapshot.last_us != 0;
    return r;
}

static int find_cpu_time(const struct snapshot_inputs *inputs, double *cpu_s, struct error *error)
{
    bool known = false;
    int r;
    if (inputs->filter.app) {
        r = add_cpu_time(inputs, inputs->filter.app, cpu_s, &known, error);
        return r < 0 || known ? r : check_app(inputs->view, inputs->filter.app, error);
    }
    AUTO_FREE char *app = NULL;
    while ((r = snapshot_inputs_next_app(inputs, &app, error)) > 0)
        if ((r = add_cpu_time(inputs, app, cpu_s, &known, error)) < 0)
            break;
    return r;
}

/* Those that run count as they were last stored, which spares the event loop. */
static int add_recent(const struct snapshot_inputs *inputs, struct profile *sum, int64_t *runs,
                      struct error *error)
{
    struct run_filter filter = inputs->filter;
    filter.without_claims = filter.uid == -1;
    for (size_t i = 0; i < inputs->recent.count; i++) {
        const struct run *recent = inputs->recent.runs[i];
        if (!run_filter_matches(&filter, recent) || recent->state == RUN_LOST ||
            (recent->within && !filter.app) || recent->profile_samples <= 0)
            continue;
        AUTO_RUN struct run *run = run_new();
        run->key = recent->key;
        int r = runs_get_parts(inputs->view->db, run, RUN_PROFILE, error);
        if (r < 0)
            return r;
        if (run->profile) {
            profile_add_run(sum, run->profile);
            ++*runs;
        }
    }
    return 0;
}

static int answer_app_profile(struct view *view, json_t **body, struct error *error)
{
    if (!view->db)
        return -ENOENT;
    AUTO_SNAPSHOT_INPUTS struct snapshot_inputs inputs = {0};
    AUTO_PROFILE struct profile *sum = profile_new();
    double cpu_s = NAN;
    int64_t runs = 0;
    int r;
    if ((r = snapshot_inputs_load(view, &inputs, error)) < 0 ||
        (r = find_cpu_time(&inputs, &cpu_s, error)) < 0 ||
        (r = profile_sums_get(view->db, &inputs.filter, sum, &runs, error)) < 0 ||
        (r = add_recent(&inputs, sum, &runs, error)) < 0)
        return r;
    json_t *answer =
        json_pack("{so sI so}", "app", json_text(inputs.filter.app), "runs", (json_int_t)runs,
                  "reason", json_text(lack_of_samples(sum, "none of the runs has a profile")));
    profile_add_members(answer, sum, cpu_s);
    return finish_answer(view->request, answer, body, error);
}

int handle_app_profile(struct request *request, struct error *error)
{
    return view_reply(request, answer_app_profile, "functions", error);
}
