#include "daemon/api/backend.h"

#include <pthread.h>
#include <semaphore.h>

#include "collectors/config_file.h"
#include "daemon/api/status.h"
#include "daemon/config.h"
#include "daemon/helper.h"
#include "daemon/jobs/inputs/discovery.h"
#include "daemon/jobs/inputs/hooks.h"
#include "daemon/jobs/inputs/profiler_watch.h"
#include "daemon/jobs/inputs/spool.h"
#include "daemon/loop/timer.h"
#include "daemon/users.h"
#include "lib/util/alloc.h"

/* A hook gives up after about a second. */
#define STORE_WAIT_NS (700 * NS_PER_MS)
/* By then the hook has also left its event in the spool, and both copies must mean the same. */
#define LATE_US (600 * 1000)
#define SETTLE_WAIT_US (1500 * 1000)
#define NAMING_WAIT_US ((SYMBOL_READ_LIMIT_S + 1) * 1000 * 1000)
#define SETTLE_POLL_US (20 * 1000)

struct backend {
    struct backend_parts parts;
    int64_t started_us;
    double startup_cpu_s;
    pthread_mutex_t listing_lock;
    struct backend_role role;
};

struct backend *backend_new(const struct backend_parts *parts)
{
    struct backend *backend = xcalloc(1, sizeof(*backend));
    *backend = (struct backend){*parts, parts->host->wall_us(parts->host),
                                status_cpu_s(helper_pid(parts->helper)), PTHREAD_MUTEX_INITIALIZER};
    const struct config *config = *parts->config;
    backend->role =
        (struct backend_role){config->http.role, config->node_names == NODE_NAMES_RESOLVE};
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

struct backend_role backend_role(const struct backend *backend)
{
    return backend->role;
}

static struct sampler *sampler_of(const struct backend *backend)
{
    return lifecycle_jobs(backend->parts.lifecycle)->sampler;
}

static struct status_view *make_status(const struct backend *backend)
{
    const struct backend_parts *parts = &backend->parts;
    const struct job_table *table = lifecycle_jobs(parts->lifecycle);
    int64_t until_ns = lifecycle_paused_until_ns(parts->lifecycle);
    struct timer_counts counts = timer_counts(parts->timer);
    int running = 0;
    for (size_t i = 0; i < table->count; i++)
        running += job_is_open(table->jobs[i]);
    int64_t until_us =
        backend_now_us(backend) + (until_ns - parts->host->monotonic_ns(parts->host)) / NS_PER_US;
    struct source_status profiles;
    profile_collector_status(lifecycle_profiles(parts->lifecycle), &profiles);
    struct status_view *view = status_view_new(&(struct status_inputs){
        .sampler = table->sampler,
        .cgroups = discovery_status(parts->discovery),
        .profiler_watch = profiler_watch_status(parts->profiler_watch),
        .profiles = &profiles,
        .aside = lifecycle_step_aside(parts->lifecycle),
        .writer = parts->writer,
        .host_name = lifecycle_host_name(parts->lifecycle),
        .helper_pid = helper_pid(parts->helper),
        .started_us = backend->started_us,
        .interval_ns = counts.interval_ns,
        .paused_until_us = until_ns ? until_us : 0,
        .ticks = counts.ticks,
        .cpu_ticks = counts.cpu_ticks,
        .missed_ticks = counts.missed_ticks,
        .jobs_running = running,
        .startup_cpu_s = backend->startup_cpu_s,
    });
    view->role = backend->role.role;
    return view;
}

static json_t *make_sender_settings(const struct backend *backend)
{
    const struct config *config = *backend->parts.config;
    AUTO_FREE char *certificate = config_site_certificate(config->site_certificate, config->file);
    return json_pack("{so so so so so sf}", "host",
                     json_text(lifecycle_host_name(backend->parts.lifecycle)), "site",
                     json_text(config->site), "site_certificate", json_text(certificate),
                     "node_token_file", json_text(config->http.node_token_file), "munge_socket",
                     json_text(config->http.munge_socket), "send_interval_s",
                     (double)config->send_interval_ns / NS_PER_S);
}

struct fetch {
    struct backend *backend;
    enum { STATUS, EVENTS, TOPOLOGY, METRICS, NODE, SENDER, CARBON_INTENSITY } what;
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
        fetch->result = status_events_to_json(sampler_of(backend));
        break;
    case TOPOLOGY:
        fetch->result = topology_copy(sampler_of(backend)->topology);
        break;
    case METRICS:
        fetch->result = metrics_ref(sampler_of(backend)->plan->metrics);
        break;
    case SENDER:
        fetch->result = make_sender_settings(backend);
        break;
    case CARBON_INTENSITY:
        fetch->result = xmemdup(&(*backend->parts.config)->co2_g_per_kwh, 1, sizeof(double));
        break;
    case NODE:
        fetch->result = node_view_new(sampler_of(backend));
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

json_t *backend_sender_settings(struct backend *backend)
{
    return fetch(backend, SENDER);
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

double backend_carbon_intensity(struct backend *backend)
{
    AUTO_FREE double *intensity = fetch(backend, CARBON_INTENSITY);
    return *intensity;
}

struct node_view *backend_node(struct backend *backend)
{
    return fetch(backend, NODE);
}

struct listing_call {
    struct backend *backend;
    struct run_listing listing;
    struct backend_extras *extras;
    bool done;
};

static void list_on_loop(void *context)
{
    struct listing_call *call = context;
    struct backend_extras *extras = call->extras;
    struct sampler *sampler = sampler_of(call->backend);
    call->done = lifecycle_list_runs(call->backend->parts.lifecycle, &call->listing);
    if (!call->done || !extras)
        return;
    if (extras->metrics)
        *extras->metrics = metrics_ref(sampler->plan->metrics);
    if (extras->status)
        *extras->status = make_status(call->backend);
    if (extras->node)
        *extras->node = node_view_new(sampler);
}

void backend_runs(struct backend *backend, const struct backend_filter *filter,
                  struct run_list *list, struct backend_extras *extras)
{
    struct listing_call call = {
        backend,
        {{filter->id, filter->uid, filter->parts, filter->totals_only, filter->spelling}},
        extras};
    mailbox_call(backend->parts.mailbox, list_on_loop, &call);
    if (!call.done) {
        pthread_mutex_lock(&backend->listing_lock);
        call.listing.exclusive = true;
        for (; !call.done; mailbox_call(backend->parts.mailbox, list_on_loop, &call))
            run_listing_work(&call.listing);
        pthread_mutex_unlock(&backend->listing_lock);
    }
    run_listing_finish(&call.listing);
    *list = call.listing.runs;
}

struct job_call {
    struct lifecycle_event event;
    struct backend *backend;
    int64_t sent_us;
    sem_t done;
    struct run_progress progress;
};

static void look_up_on_loop(void *context)
{
    struct job_call *call = context;
    AUTO_RUN struct run *before = call->progress.run;
    call->progress = lifecycle_get_run(call->backend->parts.lifecycle, call->event.key);
    if (!call->progress.run)
        call->progress.run = TAKE(before);
}

static void on_applied(struct lifecycle_event *event)
{
    struct job_call *call = (struct job_call *)event;
    if (event->result == 0)
        look_up_on_loop(call);
    sem_post(&call->done);
}

/* What the spool and the cgroups have to say happened earlier, so it goes first. */
static void send_on_loop(void *context)
{
    struct job_call *call = context;
    const struct backend_parts *parts = &call->backend->parts;
    struct hook_event *hook = &call->event.hook;
    if (!spool_catch_up(parts->spool) && hook->caller.admin) {
        call->event.result = FAIL(&call->event.error, EBUSY,
                                  "earlier events are still being read from the spool; try again");
        on_applied(&call->event);
        return;
    }
    discovery_catch_up(parts->discovery);
    if (hook->caller.admin && call->sent_us &&
        backend_now_us(call->backend) - call->sent_us > LATE_US)
        hook->fields.time_us = call->sent_us;
    lifecycle_send(parts->lifecycle, &call->event);
    lifecycle_dispatch(parts->lifecycle);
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

static int apply_call(struct job_call *call, struct error *error)
{
    struct mailbox *mailbox = call->backend->parts.mailbox;
    sem_init(&call->done, 0, 0);
    mailbox_call(mailbox, send_on_loop, call);
    TEMP_FAILURE_RETRY(sem_wait(&call->done));
    sem_destroy(&call->done);
    if (call->event.result < 0)
        return FAIL(error, -call->event.result, "%s", call->event.error.text);
    bool patient = !call->event.hook.fields.from_scheduler;
    for (int waited_us = 0;
         call->progress.settling &&
         waited_us < (patient && call->progress.naming ? NAMING_WAIT_US : SETTLE_WAIT_US);
         waited_us += SETTLE_POLL_US) {
        usleep(SETTLE_POLL_US);
        mailbox_call(mailbox, look_up_on_loop, call);
    }
    return 0;
}

int backend_change_job(struct backend *backend, const struct job_request *request, struct run **run,
                       bool *stored, struct error *error)
{
    const struct caller *caller = &request->caller;
    struct job_call call = {
        {EVENT_HOOK, .hook.caller = *caller, .done = on_applied}, backend, request->sent_us};
    struct job_event *fields = &call.event.hook.fields;
    AUTO_FREE char *name = NULL;
    if (backend->role.role == HOST_SITE)
        return FAIL(error, EPERM,
                    "this daemon has \"role = site\", and measures no jobs; for that, give it "
                    "\"role = both\"");
    if (caller->uid < 0)
        return FAIL(error, EPERM, "jobs can be started and ended only on the Unix socket");
    int result = job_event_parse(request->id, request->action, request->body, fields, error);
    /* Pid 0 is the caller, who in a container knows neither its pid nor its uid as we do. */
    if (fields->pid == 0) {
        fields->pid = caller->pid;
        fields->uid = fields->uid < 0 ? caller->uid : fields->uid;
    }
    if (result == 0)
        result = name_owner(caller, fields, &name, error);
    if (result == 0)
        result = hook_event_check(&call.event.hook, backend->parts.host, error);
    if (result == 0 && fields->sample_fast && fields->pid > 0 && fields->action == JOB_START)
        call.event.hook.timers = profile_collector_open_timers(
            lifecycle_profiles(backend->parts.lifecycle), (int)fields->pid);
    if (result == 0)
        result = apply_call(&call, error);
    hook_event_release(&call.event.hook);
    if (result < 0)
        return result;
    *stored = writer_wait(backend->parts.writer, call.progress.ticket, STORE_WAIT_NS);
    *run = call.progress.run;
    return 0;
}

struct amount_call {
    struct backend *backend;
    int64_t amount;
};

static void pause_on_loop(void *context)
{
    const struct amount_call *call = context;
    struct backend *backend = call->backend;
    struct host *host = backend->parts.host;
    AUTO_FREE char *until =
        xasprintf("%lld", (long long)backend_now_us(backend) + call->amount / NS_PER_US);
    lifecycle_pause(backend->parts.lifecycle,
                    call->amount ? host->monotonic_ns(host) + call->amount : 0);
    writer_put_document(backend->parts.writer, "pause-until", call->amount ? until : NULL);
    writer_flush(backend->parts.writer, false);
}

static void count_held_on_loop(void *context)
{
    struct amount_call *call = context;
    struct lifecycle *lifecycle = call->backend->parts.lifecycle;
    call->amount = lifecycle_paused_until_ns(lifecycle) &&
                   lifecycle_jobs(lifecycle)->sampler->sources->outputs.gpus->held;
}

void backend_pause(struct backend *backend, int64_t duration_ns)
{
    struct amount_call call = {backend, duration_ns};
    mailbox_call(backend->parts.mailbox, pause_on_loop, &call);
    /* The caller's next command may reset a GPU, and another thread has yet to close it. */
    for (int tries = 0; call.amount && tries < 1000; tries++) {
        usleep(tries ? 10000 : 0);
        mailbox_call(backend->parts.mailbox, count_held_on_loop, &call);
    }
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
