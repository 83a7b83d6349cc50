#include "daemon/api/backend.h"

#include "daemon/api/status.h"
#include "daemon/helper.h"
#include "daemon/jobs/attribution/thread_times.h"
#include "daemon/jobs/inputs/discovery.h"
#include "daemon/jobs/inputs/hooks.h"
#include "daemon/loop/timer.h"
#include "daemon/users.h"
#include "lib/util/alloc.h"

/* Long enough for a scraper to get a finished job's last values. */
#define RECENT_NS (300 * NS_PER_S)
/* A hook gives up after about a second. */
#define STORE_WAIT_NS (700 * NS_PER_MS)
#define SETTLE_WAIT_US (1500 * 1000)
#define SETTLE_POLL_US (20 * 1000)

struct backend {
    struct backend_parts parts;
    int64_t started_us;
    double startup_cpu_s;
};

struct backend *backend_new(const struct backend_parts *parts)
{
    struct backend *backend = xcalloc(1, sizeof(*backend));
    *backend = (struct backend){*parts, parts->host->wall_us(parts->host),
                                status_cpu_s(helper_pid(parts->helper))};
    return backend;
}

void backend_free(struct backend *backend)
{
    free(backend);
}

uint64_t backend_generation(const struct backend *backend)
{
    return timer_generation(backend->parts.timer);
}

int64_t backend_now_us(const struct backend *backend)
{
    return backend->parts.host->wall_us(backend->parts.host);
}

static struct status_view *make_status(const struct backend *backend)
{
    const struct backend_parts *parts = &backend->parts;
    const struct jobs *jobs = parts->jobs;
    struct timer_counts counts = timer_counts(parts->timer);
    int running = 0;
    for (size_t i = 0; i < jobs->n_open; i++)
        running += !jobs->open[i]->ended_ns;
    int64_t until_us = backend_now_us(backend) +
                       (jobs->pause_until_ns - parts->host->monotonic_ns(parts->host)) / NS_PER_US;
    return status_view_new(&(struct status_inputs){
        .sampler = jobs->sampler,
        .cgroups = discovery_status(parts->discovery),
        .writer = parts->writer,
        .host_name = jobs->host_name,
        .helper_pid = helper_pid(parts->helper),
        .started_us = backend->started_us,
        .interval_ns = counts.interval_ns,
        .paused_until_us = jobs->pause_until_ns ? until_us : 0,
        .ticks = counts.ticks,
        .missed_ticks = counts.missed_ticks,
        .jobs_running = running,
        .startup_cpu_s = backend->startup_cpu_s,
    });
}

struct fetch {
    struct backend *backend;
    enum { STATUS, EVENTS, TOPOLOGY, METRICS, NODE } what;
    void *result;
};

static void fetch_on_loop(void *context)
{
    struct fetch *fetch = context;
    struct backend *backend = fetch->backend;
    switch (fetch->what) {
    case STATUS:
        fetch->result = make_status(backend);
        break;
    case EVENTS:
        fetch->result = status_events_to_json(backend->parts.jobs->sampler);
        break;
    case TOPOLOGY:
        fetch->result = topology_copy(backend->parts.jobs->sampler->topology);
        break;
    case METRICS:
        fetch->result = metrics_ref(backend->parts.jobs->sampler->plan->metrics);
        break;
    case NODE:
        fetch->result = node_view_new(backend->parts.jobs->sampler);
        break;
    }
}

static void *fetch(struct backend *backend, int what)
{
    struct fetch request = {backend, what};
    mailbox_call(backend->parts.mailbox, fetch_on_loop, &request);
    return request.result;
}

struct status_view *backend_status(struct backend *backend)
{
    return fetch(backend, STATUS);
}

json_t *backend_events(struct backend *backend)
{
    return fetch(backend, EVENTS);
}

struct topology *backend_topology(struct backend *backend)
{
    return fetch(backend, TOPOLOGY);
}

struct metrics *backend_metrics(struct backend *backend)
{
    return fetch(backend, METRICS);
}

struct node_view *backend_node(struct backend *backend)
{
    return fetch(backend, NODE);
}

struct listing_call {
    struct backend *backend;
    const struct backend_filter *filter;
    struct run_list *list;
};

static bool passes(const struct run *run, const struct backend_filter *filter)
{
    return (!filter->id || streq(run->id, filter->id)) &&
           (filter->uid < 0 || run->uid == filter->uid);
}

static void list_on_loop(void *context)
{
    const struct listing_call *call = context;
    const struct backend_filter *filter = call->filter;
    struct jobs *jobs = call->backend->parts.jobs;
    uint64_t committed = writer_committed(jobs->writer);
    for (const struct recent *each = jobs->recent; each < jobs->recent + jobs->n_recent; each++) {
        bool fresh = each->ended_ns && jobs->sampler->now_ns - each->ended_ns < RECENT_NS;
        if ((fresh || each->ticket > committed) && passes(each->run, filter) &&
            (!filter->app || streq(each->run->app, filter->app)))
            run_list_add(call->list, run_copy(each->run, filter->parts));
    }
    if (jobs->n_open && jobs->drained_ns != jobs->sampler->now_ns)
        threads_drain(jobs);
    for (size_t i = 0; i < jobs->n_open; i++) {
        if (!passes(jobs->open[i]->run, filter))
            continue;
        AUTO_RUN struct run *run = job_snapshot(jobs->open[i], jobs->sampler, filter->parts, true);
        if (!filter->app || streq(run->app, filter->app))
            run_list_add(call->list, TAKE(run));
    }
}

void backend_runs(struct backend *backend, const struct backend_filter *filter,
                  struct run_list *list)
{
    mailbox_call(backend->parts.mailbox, list_on_loop,
                 &(struct listing_call){backend, filter, list});
}

struct job_call {
    struct backend *backend;
    const struct caller *caller;
    struct job_event event;
    struct error *error;
    int result;
    int64_t key;
    uint64_t ticket;
    struct run *run;
    bool settling; /* it has ended, and its energy is not known yet */
};

static void look_up_on_loop(void *context)
{
    struct job_call *call = context;
    struct jobs *jobs = call->backend->parts.jobs;
    struct job *job = jobs_by_key(jobs, call->key);
    const struct recent *recent = job ? NULL : jobs_recent_by_key(jobs, call->key);
    call->settling = job && job->ended_ns;
    call->ticket = jobs->ticket;
    if (!job && !recent)
        return;
    run_free(call->run);
    call->run =
        job ? job_snapshot(job, jobs->sampler, RUN_STEPS, false) : run_copy(recent->run, RUN_STEPS);
}

static void apply_on_loop(void *context)
{
    struct job_call *call = context;
    discovery_catch_up(call->backend->parts.discovery);
    call->result =
        hooks_apply(call->backend->parts.jobs, call->caller, &call->event, &call->key, call->error);
    if (call->result == 0)
        look_up_on_loop(call);
}

/* Names are looked up here, since that can block. */
static int name_owner(const struct caller *caller, struct job_event *event, char **name,
                      struct error *error)
{
    if (!caller->admin && event->uid < 0)
        event->uid = caller->uid;
    if (event->uid < 0 && event->user)
        event->uid = user_uid(event->user);
    if (event->uid < 0 || (event->user && caller->admin))
        return 0;
    *name = user_name(event->uid);
    if (event->user && !streq(event->user, *name))
        return FAIL(error, EPERM, "only an admin may give a job to another user");
    event->user = *name;
    return 0;
}

static int change_job(struct backend *backend, const struct caller *caller, const char *id,
                      bool is_end, json_t *body, struct run **run, bool *stored,
                      struct error *error)
{
    struct job_call call = {backend, caller, .error = error};
    AUTO_FREE char *name = NULL;
    if (caller->uid < 0)
        return FAIL(error, EPERM, "jobs can be started and ended only on the Unix socket");
    int result = job_event_parse(id, is_end, body, &call.event, error);
    /* Pid 0 is the caller, who in a container knows neither its pid nor its uid as we do. */
    if (call.event.pid == 0) {
        call.event.pid = caller->pid;
        call.event.uid = call.event.uid < 0 ? caller->uid : call.event.uid;
    }
    if (result == 0)
        result = name_owner(caller, &call.event, &name, error);
    if (result < 0)
        return result;
    mailbox_call(backend->parts.mailbox, apply_on_loop, &call);
    if (call.result < 0)
        return call.result;
    for (int waited_us = 0; call.settling && waited_us < SETTLE_WAIT_US;
         waited_us += SETTLE_POLL_US) {
        usleep(SETTLE_POLL_US);
        mailbox_call(backend->parts.mailbox, look_up_on_loop, &call);
    }
    *stored = writer_wait(backend->parts.writer, call.ticket, STORE_WAIT_NS);
    *run = call.run;
    return 0;
}

int backend_start_job(struct backend *backend, const struct caller *caller, const char *id,
                      json_t *body, struct run **run, bool *stored, struct error *error)
{
    return change_job(backend, caller, id, false, body, run, stored, error);
}

int backend_end_job(struct backend *backend, const struct caller *caller, const char *id,
                    json_t *body, struct run **run, bool *stored, struct error *error)
{
    return change_job(backend, caller, id, true, body, run, stored, error);
}

struct amount_call {
    struct backend *backend;
    int64_t amount;
};

static void pause_on_loop(void *context)
{
    const struct amount_call *call = context;
    struct backend *backend = call->backend;
    struct jobs *jobs = backend->parts.jobs;
    AUTO_FREE char *until =
        xasprintf("%lld", (long long)backend_now_us(backend) + call->amount / NS_PER_US);
    jobs_sample(jobs, SAMPLE_COUNTERS, 0);
    jobs->pause_until_ns = call->amount ? jobs->sampler->now_ns + call->amount : 0;
    jobs_apply_pause(jobs);
    writer_put_document(backend->parts.writer, "pause-until", call->amount ? until : NULL);
    writer_flush(backend->parts.writer, false);
    timer_changed(backend->parts.timer);
}

void backend_pause(struct backend *backend, int64_t duration_ns)
{
    mailbox_call(backend->parts.mailbox, pause_on_loop,
                 &(struct amount_call){backend, duration_ns});
}

static void flush_on_loop(void *context)
{
    struct amount_call *call = context;
    call->amount = (int64_t)timer_flush(call->backend->parts.timer);
}

void backend_flush_samples(struct backend *backend)
{
    struct amount_call call = {backend};
    mailbox_call(backend->parts.mailbox, flush_on_loop, &call);
    writer_wait(backend->parts.writer, call.amount, STORE_WAIT_NS);
}
