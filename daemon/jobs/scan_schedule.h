/* Scans each job's processes on a thread of its own, often while the job is young and then seldom:
 * for their owner, affinity, ranks and memory and, where there is no BPF, their threads' time. */
#pragma once

#include "daemon/helper.h"
#include "daemon/jobs/job_table.h"
#include "daemon/loop/worker.h"

struct scanner;

/* Called after each scan with the run's key, and the name of that uid if it was looked up. */
typedef void scan_listener(void *context, int64_t key, int64_t uid, const char *user);

struct scanner *scanner_new(struct job_table *table, struct mailbox *mailbox, struct helper *helper,
                            scan_listener *on_scanned, void *context);

/* Only when idle. */
void scanner_free(struct scanner *scanner);
bool scanner_idle(const struct scanner *scanner);

/* Its thread, for other reads of processes. */
struct worker *scanner_worker(const struct scanner *scanner);

/* Starts the job's schedule over, as when it or a step begins. */
void scan_soon(struct job *job, int64_t now_ns);

/* When its next scan should start at the latest, on the monotonic clock; or 0. */
int64_t scan_next_ns(const struct job *job, const struct sampler *sampler);

/* Whether a young job's scan is due that should have a sample with it: without BPF, what a cgroup
 * has used since the last sample is lost when it is removed. */
bool scanner_wants_sample(const struct scanner *scanner, int64_t now_ns);
void scanner_start_due(struct scanner *scanner, int64_t now_ns);

/* Only looks up the name of the run's owner. */
void scanner_name_owner(struct scanner *scanner, const struct run *run);
