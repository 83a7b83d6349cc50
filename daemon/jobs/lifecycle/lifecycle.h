/* The owner of this node's jobs. Hooks, the spool and the cgroup watcher send it events; it starts
 * and ends runs, takes the samples for that, and has the runs stored. For the event loop's thread.
 */
#pragma once

#include "daemon/config.h"
#include "daemon/helper.h"
#include "daemon/jobs/job_table.h"
#include "daemon/jobs/lifecycle/events.h"
#include "daemon/jobs/run_listing.h"
#include "daemon/jobs/step_aside.h"
#include "daemon/profile/collector.h"

struct lifecycle;

struct lifecycle_parts {
    struct sampler *sampler; /* taken; the rest is borrowed */
    struct writer *writer;
    struct mailbox *mailbox;
    struct helper *helper;
    sd_event *event; /* may be NULL if profiles are never switched on */
    enum job_pause job_pause;

    /* Called when a run starts, ends or changes, and so when lifecycle_next_wake_ns() may have. */
    void (*changed)(void *context);
    /* Called with a cgroup that a hook named, so that its removal is reported. */
    void (*watch_cgroup)(void *context, const char *path);
    /* Called before a change, to have the ticks until then charged to the jobs as they were. May be
     * NULL. */
    void (*collect)(void *context, int64_t until_ns);
    void *context;
};

struct lifecycle *lifecycle_new(const struct lifecycle_parts *parts);

/* Once, before any event: carries on with the runs that the last daemon left running. */
int lifecycle_restore(struct lifecycle *lifecycle, struct error *error);

/* Whether no event waits for the database, and no scan of /proc is under way. */
bool lifecycle_idle(const struct lifecycle *lifecycle);

/* Only when idle. Open runs stay as the last checkpoint left them, for the next daemon. */
void lifecycle_free(struct lifecycle *lifecycle);

/* Queues an event. Those for one job are applied in the order in which they were sent, except that
 * a removal, and an end that has its own time, hold up nothing. */
void lifecycle_send(struct lifecycle *lifecycle, struct lifecycle_event *event);

/* Applies the queued events, with as few samples as they allow. An event whose run is only in the
 * database is applied later, once that has been read; other jobs' events do not wait for it. */
void lifecycle_dispatch(struct lifecycle *lifecycle);
bool lifecycle_has_events(const struct lifecycle *lifecycle);

/* Ends the jobs whose cgroups were removed after that time with no event, as when inotify's queue
 * overflowed. */
void lifecycle_check_cgroups(struct lifecycle *lifecycle, int64_t after_ns);

/* From now on a prolog's job is charged nothing until its cgroup appears. */
void lifecycle_expect_cgroups(struct lifecycle *lifecycle);

/* For the timer: takes a sample and charges the jobs. `due_ns` is when it should have come. */
void lifecycle_sample(struct lifecycle *lifecycle, enum sample_kind kind, int64_t due_ns);

/* After a read of the node-wide totals, which a job that has ended may be waiting for. */
void lifecycle_totals_read(struct lifecycle *lifecycle);

/* Whether ticks can be charged some time after they were taken: no job is beginning or ending, and
 * none needs anything read at each. */
bool lifecycle_is_steady(const struct lifecycle *lifecycle);

/* The timer promises a sample at least this often. A longer gap means that the daemon was held up.
 */
void lifecycle_set_period(struct lifecycle *lifecycle, int64_t period_ns);

/* When lifecycle_wake() has work that should not wait for a tick, on the monotonic clock; or 0. */
int64_t lifecycle_next_wake_ns(const struct lifecycle *lifecycle);
void lifecycle_wake(struct lifecycle *lifecycle);

/* Ends the runs whose process has gone without an end, and queues every open one for the database;
 * `whole` with its threads and steps. */
void lifecycle_checkpoint(struct lifecycle *lifecycle, bool whole);

/* The same before the daemon stops, with all that they have. */
void lifecycle_checkpoint_last(struct lifecycle *lifecycle);

/* Carries every job over to another sampler, just after the old one's last tick. Takes `next`, and
 * closes the old one. */
void lifecycle_move_to(struct lifecycle *lifecycle, struct sampler *next);
void lifecycle_set_job_pause(struct lifecycle *lifecycle, enum job_pause job_pause);

/* An admin's pause of the counters, until that time on the monotonic clock; 0 for none. */
void lifecycle_pause(struct lifecycle *lifecycle, int64_t until_ns);
int64_t lifecycle_paused_until_ns(const struct lifecycle *lifecycle);

/* All the processes that now use hardware counters. They get those of the CPUs that are theirs. */
void lifecycle_set_profilers(struct lifecycle *lifecycle, const struct profiler *profilers,
                             size_t count);
const struct step_aside *lifecycle_step_aside(const struct lifecycle *lifecycle);

/* For reading, and for charging what devices measure. */
struct job_table *lifecycle_jobs(struct lifecycle *lifecycle);
struct profile_collector *lifecycle_profiles(struct lifecycle *lifecycle);
const char *lifecycle_host_name(const struct lifecycle *lifecycle);

/* As run_listing_turn(). The last turn also adds the runs that ended in the last few minutes, and
 * those that the database may have in an older version or not at all. */
bool lifecycle_list_runs(struct lifecycle *lifecycle, struct run_listing *listing);

struct run_progress {
    struct run *run; /* a copy with its steps, or NULL if it has left memory */
    bool settling;   /* it has ended, and its energy or its profile is not whole yet */
    uint64_t ticket; /* the writer's, for this version */
    bool naming;     /* some samples of its profile wait for their names */
};
struct run_progress lifecycle_get_run(struct lifecycle *lifecycle, int64_t key);
