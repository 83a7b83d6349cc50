/* The daemon's parts, and the event loop that drives them. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "daemon/helper.h"
#include "daemon/jobs/inputs/discovery.h"
#include "daemon/jobs/inputs/spool.h"
#include "daemon/sampling/devices.h"

/* HTTP threads know this as the opaque `struct backend`. */
struct backend {
    int argc;
    char **argv;
    struct config *config;
    struct host *host;
    struct helper *helper;
    struct http_server *http;
    struct writer *writer;
    sd_event *event;
    struct mailbox *mailbox;
    struct jobs jobs;
    struct idle_power idle;
    struct discovery *discovery;
    struct spool *spool;
    struct devices *devices;

    int timer_fd;
    sd_event_source *wake, *wakeup;
    int64_t period_ns, due_ns; /* the timer's period, and when it last should have fired */
    int64_t periods_per_tick, periods;
    int64_t wake_ns, sample_by_ns, flushed_ns, whole_ns;
    int64_t started_us;
    double startup_cpu_s;
    uint64_t ticks, missed_ticks, stored_ticks, stored_ticket;
    _Atomic uint64_t generation;

    pthread_t closer;
    bool stopping, http_closed;
    int exit_status;
};

static inline int64_t manager_now_ns(const struct backend *backend)
{
    return backend->host->monotonic_ns(backend->host);
}

/* Takes the configuration and the host, and runs until a signal stops it. */
int manager_run(struct config *config, struct host *host, int argc, char **argv,
                struct error *error);
