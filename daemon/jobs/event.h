/* A job's start, end or new tags, as a hook or a client tells it. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/cpus.h"
#include "lib/util/json.h"

#define JOB_TEXT_LIMIT 1024
#define JOB_TAG_LIMIT 32

enum job_action { JOB_START, JOB_END, JOB_TAG };

/* Text is borrowed from the body. What was not given is NULL or -1. */
struct job_event {
    enum job_action action;
    const char *id;
    int64_t time_us; /* of an event from the spool; otherwise 0, for now */
    int64_t uid, ranks, threads, nodes, cpu_count, pid, exit_code, restarts, oom_kills;
    int64_t read_bytes, write_bytes;
    const char *user, *app, *cgroup, *alias, *gpus;
    const json_t *tags;
    const json_t *body; /* for job_facts.c, which reads the fields that have no member here */
    enum run_outcome outcome, kill_cause;
    bool pause, sample_fast, from_scheduler, claimed, killed, no_step_failed, unsignalled, has_cpus;
    struct cpus cpus;
};

/* Checks the id and every field; `body` may be NULL. Tags without an id are for the job that the
 * caller is in. */
int job_event_parse(const char *id, enum job_action action, const json_t *body,
                    struct job_event *event, struct error *error);

/* The same for a whole record from the spool. */
int job_event_parse_spooled(const json_t *record, struct job_event *event, struct error *error);

/* Whether it gives a name, an account or other such text. */
bool job_event_has_names(const struct job_event *event);
