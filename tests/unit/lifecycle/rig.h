/* A lifecycle on the scripted machine, with a real database, and plain folders for cgroups. The
 * test plays the part of the hooks, the cgroup watcher and the timer. */
#pragma once

#include "daemon/jobs/lifecycle/lifecycle.h"
#include "tests/unit/check.h"

struct rig {
    char folder[32];
    char *database;
    struct config *config;
    struct host *host;
    struct idle_power idle;
    sd_event *loop;
    struct mailbox *mailbox;
    struct writer *writer;
    struct lifecycle *lifecycle; /* NULL while the daemon is down */
};

/* The test's initial state, if it has one, is the machine's script. */
int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_setup, rig_teardown)

void rig_start(struct rig *rig);
void rig_stop(struct rig *rig);

/* Runs the event loop until no event waits for the database. */
void rig_settle(struct rig *rig);

/* Sends an admin's start or end, whose `body` is JSON, and does not wait for it. `time_us` is 0 for
 * a live one. */
void rig_hook(struct rig *rig, const char *id, bool is_end, const char *body, int64_t time_us);

/* Makes or removes the folder of a job, and with `step` the folder of that step in it. */
void rig_make(const struct rig *rig, const char *name, const char *step);
void rig_remove(const struct rig *rig, const char *name, const char *step);

/* Reports that folder, as the cgroup watcher would, and does not wait. */
void rig_report(struct rig *rig, enum event_kind kind, const char *name, const char *step);

/* The stored runs of that id, oldest first, once all that has happened is committed. */
void rig_runs(struct rig *rig, const char *id, struct run_list *runs);

int64_t rig_now_us(const struct rig *rig);
