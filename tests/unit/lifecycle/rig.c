#include "tests/unit/lifecycle/rig.h"

#include <ftw.h>
#include <sys/stat.h>

#include "collectors/topology.h"
#include "daemon/jobs/inputs/hooks.h"
#include "lib/util/alloc.h"
#include "store/runs/runs.h"
#include "store/runs/sql.h"

#define PATIENCE_NS (60 * NS_PER_S)

static struct error error;

static void require(int result)
{
    if (result < 0)
        fail_msg("%s", error.text);
}

static void ignore_change(UNUSED void *context)
{
}

static void ignore_cgroup(UNUSED void *context, UNUSED const char *path)
{
}

void rig_start(struct rig *rig)
{
    struct sampler *sampler = NULL;
    require(sampler_open(rig->config, rig->host, &rig->idle, &sampler, &error));
    rig->lifecycle = lifecycle_new(&(struct lifecycle_parts){.sampler = sampler,
                                                             .writer = rig->writer,
                                                             .mailbox = rig->mailbox,
                                                             .changed = ignore_change,
                                                             .watch_cgroup = ignore_cgroup});
    sampler_baseline(sampler);
    lifecycle_set_period(rig->lifecycle, PATIENCE_NS);
    require(lifecycle_restore(rig->lifecycle, &error));
}

void rig_settle(struct rig *rig)
{
    while (!lifecycle_idle(rig->lifecycle))
        assert_true(sd_event_run(rig->loop, PATIENCE_NS / NS_PER_US) > 0);
    assert_false(lifecycle_has_events(rig->lifecycle));
}

static void commit(struct rig *rig)
{
    assert_true(writer_wait(rig->writer, writer_flush(rig->writer, false), PATIENCE_NS));
}

void rig_stop(struct rig *rig)
{
    lifecycle_sample(rig->lifecycle, SAMPLE_METERED, 0);
    rig_settle(rig);
    lifecycle_checkpoint(rig->lifecycle, true);
    lifecycle_free(TAKE(rig->lifecycle));
    commit(rig);
}

int rig_setup(void **state)
{
    const char *machine = *state ? *state : "{}";
    struct rig *rig = *state = xcalloc(1, sizeof(*rig));
    *rig = (struct rig){"/tmp/ct-lifecycle-XXXXXX", .idle.configured_w = NAN};
    assert_non_null(mkdtemp(rig->folder));
    rig->database = xasprintf("%s/test.db", rig->folder);
    AUTO_FREE char *script = xasprintf("%s/script.json", rig->folder);
    FILE *file = fopen(script, "w");
    assert_true(file && fputs(machine, file) >= 0 && fclose(file) == 0);
    setenv("CORETALLY_SCRIPT", script, true);

    rig->config = config_new();
    replace_string(&rig->config->events, "cycles");
    replace_string(&rig->config->group_dir, NULL);
    topology_prepare();
    require(host_create(rig->folder, &rig->host, &error));
    require(writer_open(rig->database, &rig->config->retention, NULL, &rig->writer, &error));
    assert_true(sd_event_new(&rig->loop) >= 0 && mailbox_open(rig->loop, &rig->mailbox) >= 0);
    rig_start(rig);
    return 0;
}

static int remove_one(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                      UNUSED struct FTW *place)
{
    return remove(path);
}

int rig_teardown(void **state)
{
    AUTO_FREE struct rig *rig = *state;
    if (rig->lifecycle)
        rig_stop(rig);
    writer_close(rig->writer);
    mailbox_close(rig->mailbox);
    sd_event_unref(rig->loop);
    rig->host->destroy(rig->host);
    config_free(rig->config);
    free(rig->database);
    return nftw(rig->folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

struct sent {
    struct lifecycle_event event;
    char *id, *path, *step;
    json_t *body;
};

static void on_done(struct lifecycle_event *event)
{
    struct sent *sent = (struct sent *)event;
    assert_true(event->result == 0 || event->result == -ENOENT);
    json_decref(sent->body);
    free(sent->id);
    free(sent->path);
    free(sent->step);
    free(sent);
}

static struct sent *new_event(enum event_kind kind, const char *id)
{
    struct sent *sent = xcalloc(1, sizeof(*sent));
    *sent = (struct sent){{kind, .done = on_done}, xstrdup(id)};
    return sent;
}

void rig_hook(struct rig *rig, const char *id, bool is_end, const char *body, int64_t time_us)
{
    struct sent *sent = new_event(EVENT_HOOK, id);
    struct hook_event *hook = &sent->event.hook;
    sent->body = json_loads(body, 0, NULL);
    require(
        job_event_parse(sent->id, is_end ? JOB_END : JOB_START, sent->body, &hook->fields, &error));
    hook->fields.time_us = time_us;
    hook->caller.admin = true;
    require(hook_event_check(hook, rig->host, &error));
    lifecycle_send(rig->lifecycle, &sent->event);
}

static char *path_of(const struct rig *rig, const char *name, const char *step)
{
    return xasprintf("%s/job_%s%s%s", rig->folder, name, step ? "/step_" : "", step ? step : "");
}

void rig_make(const struct rig *rig, const char *name, const char *step)
{
    AUTO_FREE char *job = path_of(rig, name, NULL), *inner = path_of(rig, name, step);
    mkdir(job, 0700);
    assert_true(!step || mkdir(inner, 0700) == 0);
}

void rig_remove(const struct rig *rig, const char *name, const char *step)
{
    AUTO_FREE char *job = path_of(rig, name, NULL), *inner = path_of(rig, name, step);
    assert_true((!step || rmdir(inner) == 0) && rmdir(job) == 0);
}

void rig_report(struct rig *rig, enum event_kind kind, const char *name, const char *step)
{
    bool removal = kind == EVENT_CGROUP_REMOVED;
    struct sent *sent = new_event(kind, removal ? NULL : name);
    sent->path = path_of(rig, name, removal ? step : NULL);
    sent->step = removal ? NULL : xstrdup(step);
    sent->event.cgroup = (struct cgroup_event){sent->id, -1, sent->path, sent->step};
    lifecycle_send(rig->lifecycle, &sent->event);
}

void rig_runs(struct rig *rig, const char *id, struct run_list *runs)
{
    AUTO(db_close) sqlite3 *db = NULL;
    lifecycle_dispatch(rig->lifecycle);
    rig_settle(rig);
    commit(rig);
    require(db_open_reader(rig->database, &db, &error));
    AUTO_STATEMENT sqlite3_stmt *keys =
        sql_query(db, "SELECT key FROM runs WHERE job_id = ? ORDER BY key", "t", id);
    while (sql_step(db, keys, &error) > 0) {
        struct run *run = NULL;
        require(runs_get(db, sqlite3_column_int64(keys, 0), RUN_STEPS, &run, &error));
        run_list_add(runs, run);
    }
}

int64_t rig_now_us(const struct rig *rig)
{
    return rig->host->wall_us(rig->host);
}
