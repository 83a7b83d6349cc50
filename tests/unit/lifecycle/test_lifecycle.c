/* Every order of a job's events, with repeats and restarts, against the rules of the manual.
 *
 * A story is a string of what happens on the node: S a prolog, C its cgroup is made, R that is
 * removed, E an epilog; s, c, r and e the same event delivered again; ( the daemon stops, and ) it
 * starts. While it is down, hooks go to the spool and nobody sees the cgroups. */
#include <ctype.h>

#include "daemon/jobs/attribution/thread_times.h"
#include "lib/util/alloc.h"
#include "tests/unit/lifecycle/rig.h"

#define START "{\"name\": \"relax\"}"
#define END "{\"exit_code\": 3}"
#define STEP "batch"

struct expected {
    struct {
        enum run_state state;
        bool named, has_code, has_cgroup;
    } runs[4];
    size_t count;
};

static void expect_event(struct expected *all, char event)
{
    __typeof__(&all->runs[0]) last = all->count ? &all->runs[all->count - 1] : NULL;
    bool open = last && last->state == RUN_RUNNING;
    /* A cgroup that outlives its job's epilog is no new job. */
    bool left_over = last && !open && last->has_cgroup && last->has_code;
    if (!open && (event == 'S' || (event == 'C' && !left_over))) {
        last = &all->runs[all->count++];
        open = true;
    }
    if (!last)
        return;
    last->named |= event == 'S';
    last->has_code |= event == 'E';
    last->has_cgroup |= event == 'C' && open;
    if (event == 'E' || (event == 'R' && open && last->has_cgroup))
        last->state = RUN_FINISHED;
    if (event == 'L' && open && last->has_cgroup)
        last->state = RUN_LOST;
}

struct play {
    struct rig *rig;
    char id[16];
    struct expected expected;
    bool cgroup_exists;
    int64_t start_us, end_us;
    char spool[8];
};

static void send_hook(struct play *play, char event, bool late)
{
    bool end = event == 'E';
    rig_hook(play->rig, play->id, end, end ? END : START,
             !late ? 0
             : end ? play->end_us
                   : play->start_us);
}

static void report_cgroup(struct play *play, enum event_kind kind)
{
    rig_report(play->rig, kind, play->id, kind == EVENT_CGROUP_REMOVED ? STEP : NULL);
    rig_report(play->rig, kind, play->id, kind == EVENT_CGROUP_REMOVED ? NULL : STEP);
    expect_event(&play->expected, kind == EVENT_CGROUP_REMOVED ? 'R' : 'C');
}

static void start_daemon(struct play *play)
{
    rig_start(play->rig);
    if (!play->cgroup_exists)
        expect_event(&play->expected, 'L');
    for (const char *event = play->spool; *event; event++) {
        send_hook(play, (char)toupper(*event), true);
        if (isupper(*event))
            expect_event(&play->expected, *event);
    }
    lifecycle_dispatch(play->rig->lifecycle);
    rig_settle(play->rig);
    if (play->cgroup_exists)
        report_cgroup(play, EVENT_CGROUP_FOUND);
}

static void happen(struct play *play, char event)
{
    struct rig *rig = play->rig;
    bool hook = strchr("SsEe", event);
    /* No two hooks run in the same microsecond. */
    usleep(2);
    play->start_us = event == 'S' ? rig_now_us(rig) : play->start_us;
    play->end_us = event == 'E' ? rig_now_us(rig) : play->end_us;
    if (event == 'C' || event == 'R')
        ((play->cgroup_exists = event == 'C') ? rig_make : rig_remove)(rig, play->id, STEP);

    if (event == '(') {
        rig_stop(rig);
    } else if (event == ')') {
        start_daemon(play);
    } else if (!rig->lifecycle) {
        play->spool[strlen(play->spool)] = hook ? event : '\0';
    } else if (hook) {
        send_hook(play, (char)toupper(event), islower(event));
        if (isupper(event))
            expect_event(&play->expected, event);
    } else if (event == 'C' || (event == 'c' && play->cgroup_exists)) {
        if (event == 'C')
            rig_report(rig, EVENT_CGROUP_MADE, play->id, NULL);
        rig_report(rig, EVENT_CGROUP_MADE, play->id, STEP);
        expect_event(&play->expected, 'C');
    } else if (event != 'c') {
        report_cgroup(play, EVENT_CGROUP_REMOVED);
    }
    if (rig->lifecycle) {
        lifecycle_dispatch(rig->lifecycle);
        rig_settle(rig);
    }
}

static void check_story(struct rig *rig, const char *story)
{
    static int jobs;
    struct play play = {rig};
    snprintf(play.id, sizeof(play.id), "%d", ++jobs);
    for (const char *event = story; *event; event++)
        happen(&play, *event);

    AUTO_RUN_LIST struct run_list runs = {0};
    rig_runs(rig, play.id, &runs);
    if (runs.count != play.expected.count)
        fail_msg("%s gave %zu runs, not %zu", story, runs.count, play.expected.count);
    for (size_t i = 0; i < runs.count; i++) {
        const struct run *run = runs.runs[i];
        if (run->state != (int)play.expected.runs[i].state ||
            !!run->name != play.expected.runs[i].named ||
            run->exit_code != (play.expected.runs[i].has_code ? 3 : -1) ||
            run->number != (int64_t)i + 1 || run->measured_s > run->runtime_s + 1e-4)
            fail_msg("%s: run %zu is %s, named %s, with exit code %d, measured for %g of %g s",
                     story, i + 1, run_state_names[run->state], run->name, (int)run->exit_code,
                     run->measured_s, run->runtime_s);
    }
    /* So that no job is left open for the next story's restarts. */
    happen(&play, 'E');
}

static char *insert(const char *story, size_t at, char event)
{
    return xasprintf("%.*s%c%s", (int)at, story, event, story + at);
}

typedef void story_visitor(struct rig *rig, const char *story);

/* Each event comes once or not at all, and a cgroup is made before it is removed. */
static size_t each_order(struct rig *rig, const char *story, story_visitor *visit)
{
    size_t count = *story != '\0';
    if (count)
        visit(rig, story);
    for (const char *event = "SCRE"; *event; event++)
        if (!strchr(story, *event) && (*event != 'R' || strchr(story, 'C'))) {
            AUTO_FREE char *longer = insert(story, strlen(story), *event);
            count += each_order(rig, longer, visit);
        }
    return count;
}

static void with_each_repeat(struct rig *rig, const char *story)
{
    for (size_t first = 0; story[first]; first++)
        for (size_t at = first + 1; at <= strlen(story); at++) {
            AUTO_FREE char *repeated = insert(story, at, (char)tolower(story[first]));
            check_story(rig, repeated);
        }
}

static void with_each_downtime(struct rig *rig, const char *story)
{
    for (size_t down = 0; down <= strlen(story); down++)
        for (size_t up = down; up <= strlen(story); up++) {
            AUTO_FREE char *half = insert(story, up, ')'), *whole = insert(half, down, '(');
            check_story(rig, whole);
        }
}

/* As when the daemon is killed before it removes the spool's files. */
static void with_a_second_replay(struct rig *rig, const char *story)
{
    AUTO_FREE char *again =
        xasprintf("%s(%s%s)", story, strchr(story, 'S') ? "s" : "", strchr(story, 'E') ? "e" : "");
    check_story(rig, again);
}

static void events_come_in_any_order(void **state)
{
    assert_int_equal(each_order(*state, "", check_story), 34);
}

static void any_event_may_come_twice(void **state)
{
    each_order(*state, "", with_each_repeat);
}

static void the_daemon_may_be_down_for_any_of_them(void **state)
{
    each_order(*state, "", with_each_downtime);
}

static void the_spool_may_be_replayed_twice(void **state)
{
    each_order(*state, "", with_a_second_replay);
}

static void step_comes_and_goes(struct rig *rig, const char *name, const char *step)
{
    rig_make(rig, name, step);
    rig_report(rig, EVENT_CGROUP_MADE, name, NULL);
    rig_report(rig, EVENT_CGROUP_MADE, name, step);
    lifecycle_dispatch(rig->lifecycle);
    rig_settle(rig);
    rig_remove(rig, name, step);
    rig_report(rig, EVENT_CGROUP_REMOVED, name, step);
    rig_report(rig, EVENT_CGROUP_REMOVED, name, NULL);
    lifecycle_dispatch(rig->lifecycle);
}

/* Ends more jobs than memory keeps. */
static void push_out_of_memory(struct rig *rig, const char *id)
{
    AUTO_RUN_LIST struct run_list runs = {0};
    for (int i = 0; i <= 300; i++) {
        if (i == 300)
            rig_runs(rig, id, &runs);
        rig_hook(rig, "filler", false, "{}", 0);
        rig_hook(rig, "filler", true, "{}", 0);
        lifecycle_dispatch(rig->lifecycle);
    }
    struct run_listing in_memory = {{id, -1}, .exclusive = true};
    assert_true(lifecycle_list_runs(rig->lifecycle, &in_memory));
    assert_int_equal(in_memory.runs.count, 0);
}

static void steps_under_an_alias_are_one_run_wherever_it_is(void **state)
{
    struct rig *rig = *state;
    rig_hook(rig, "4711", false, "{\"alias\": \"sEKNKTV3WPV500\"}", 0);
    step_comes_and_goes(rig, "sEKNKTV3WPV500", "0");
    step_comes_and_goes(rig, "sEKNKTV3WPV500", "1");
    push_out_of_memory(rig, "4711");
    step_comes_and_goes(rig, "sEKNKTV3WPV500", "2");
    rig_stop(rig);
    rig_start(rig);
    step_comes_and_goes(rig, "sEKNKTV3WPV500", "3");
    push_out_of_memory(rig, "4711");
    rig_hook(rig, "4711", true, END, 0);

    AUTO_RUN_LIST struct run_list runs = {0};
    rig_runs(rig, "4711", &runs);
    rig_runs(rig, "sEKNKTV3WPV500", &runs);
    assert_int_equal(runs.count, 1);
    assert_int_equal(runs.runs[0]->n_steps, 4);
    assert_int_equal(runs.runs[0]->exit_code, 3);
}

static void a_job_that_waits_for_the_database_holds_up_no_other(void **state)
{
    struct rig *rig = *state;
    step_comes_and_goes(rig, "7", STEP);
    push_out_of_memory(rig, "7");
    /* The epilog of the first attempt, the prolog of the second, and another job's. */
    rig_hook(rig, "7", true, END, 0);
    rig_hook(rig, "7", false, START, 0);
    rig_hook(rig, "8", false, START, 0);
    lifecycle_dispatch(rig->lifecycle);
    const struct job_table *table = lifecycle_jobs(rig->lifecycle);
    assert_non_null(job_table_find(table, SCOPE_SYSTEM, "8"));
    assert_null(job_table_find(table, SCOPE_SYSTEM, "7"));

    AUTO_RUN_LIST struct run_list runs = {0};
    rig_runs(rig, "7", &runs);
    assert_int_equal(runs.count, 2);
    assert_int_equal(runs.runs[0]->exit_code, 3);
    assert_int_equal(runs.runs[1]->state, RUN_RUNNING);
}

static void an_epilog_does_not_reach_a_run_of_long_ago(void **state)
{
    struct rig *rig = *state;
    int64_t then_us = rig_now_us(rig) - 3 * ENDED_RUN_OPEN_US;
    rig_hook(rig, "7", false, START, then_us);
    rig_hook(rig, "7", true, "{\"exit_code\": 1}", then_us + US_PER_S);
    rig_hook(rig, "7", true, END, 0);

    AUTO_RUN_LIST struct run_list runs = {0};
    rig_runs(rig, "7", &runs);
    assert_int_equal(runs.count, 1);
    assert_int_equal(runs.runs[0]->exit_code, 1);
    assert_near(runs.runs[0]->runtime_s, 1, 1e-6);
}

static void a_prolog_waits_for_its_cgroup_across_a_restart(void **state)
{
    struct rig *rig = *state;
    lifecycle_expect_cgroups(rig->lifecycle);
    rig_hook(rig, "7", false, "{\"from_scheduler\": true}", 0);
    lifecycle_dispatch(rig->lifecycle);
    rig_stop(rig);
    rig_start(rig);
    const struct job *job = job_table_find(lifecycle_jobs(rig->lifecycle), SCOPE_SYSTEM, "7");
    assert_int_equal(job->state, JOB_WAITING);
    rig_make(rig, "7", NULL);
    rig_report(rig, EVENT_CGROUP_MADE, "7", NULL);
    lifecycle_dispatch(rig->lifecycle);
    assert_int_equal(job->state, JOB_RUNNING);
}

static void an_exiting_thread_names_no_job(void **state)
{
    struct rig *rig = *state;
    rig_make(rig, "7", NULL);
    rig_report(rig, EVENT_CGROUP_MADE, "7", NULL);
    lifecycle_dispatch(rig->lifecycle);
    struct job *job = job_table_find(lifecycle_jobs(rig->lifecycle), SCOPE_SYSTEM, "7");
    const struct program_id shell = {"dash"}, unknown = {0};
    threads_add(job, -1, &(struct thread_slice){{9, 9, 0, "sh", 0.001}, &shell});
    threads_add(job, -1, &(struct thread_slice){{5, 6, 0, "acctg_prof", 0.002}, &unknown, 0, true});
    threads_add(job, -1, &(struct thread_slice){{8, 8, 0, "dash", 0.004}, &unknown, 0, true});
    assert_string_equal(programs_top(&job->tasks.programs)->name, "dash");
    assert_near(programs_top(&job->tasks.programs)->cpu_s, 0.005, 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(events_come_in_any_order),
        RIG_TEST(any_event_may_come_twice),
        RIG_TEST(the_daemon_may_be_down_for_any_of_them),
        RIG_TEST(the_spool_may_be_replayed_twice),
        RIG_TEST(steps_under_an_alias_are_one_run_wherever_it_is),
        RIG_TEST(a_job_that_waits_for_the_database_holds_up_no_other),
        RIG_TEST(an_epilog_does_not_reach_a_run_of_long_ago),
        RIG_TEST(a_prolog_waits_for_its_cgroup_across_a_restart),
        RIG_TEST(an_exiting_thread_names_no_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
