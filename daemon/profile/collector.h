/* Brings the BPF program's samples into the jobs' profiles. A sample whose function or rank is not
 * known yet waits in a queue, and nothing waits for it but the end of its job. For the event loop's
 * thread. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/helper.h"
#include "daemon/jobs/job_table.h"
#include "daemon/loop/worker.h"
#include "lib/profile/categories.h"

struct profile_collector;

/* All is borrowed. */
struct profile_collector_parts {
    struct job_table *table;
    sd_event *event;
    struct helper *helper;
    struct worker *scanner;
    void (*on_added)(void *context); /* called after samples that had waited were added */
    void *context;
};

/* It is off until it is configured. */
struct profile_collector *profile_collector_new(const struct profile_collector_parts *parts);

/* Only while the scanner is idle. */
void profile_collector_free(struct profile_collector *collector);

/* Takes the categories. NULL switches profiles off. */
void profile_collector_configure(struct profile_collector *collector,
                                 struct categories *categories);

/* Before the table's sampler is replaced, and after. */
void profile_collector_detach(struct profile_collector *collector);
void profile_collector_attach(struct profile_collector *collector);

/* Chooses the timers, after any change of the jobs or the ticks. `at_ticks` is whether the CPUs'
 * own ticks can carry the samples. */
void profile_collector_pace(struct profile_collector *collector, int64_t tick_ns, bool at_ticks);

/* Takes the samples so far. It costs no system call unless they show something new. */
void profile_collector_drain(struct profile_collector *collector);

/* Adds those that wait, with what is known of them. */
void profile_collector_flush(struct profile_collector *collector);

/* Timers with which a job of that process can be sampled faster; or NULL. It may block, and is for
 * any thread but the loop's. */
struct task_timers *profile_collector_open_timers(struct profile_collector *collector, int pid);

/* Takes such timers for the job. */
void profile_collector_speed_up(struct profile_collector *collector, struct job *job,
                                struct task_timers *timers);

void profile_collector_status(const struct profile_collector *collector,
                              struct source_status *status);
