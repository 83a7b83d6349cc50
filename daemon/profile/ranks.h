/* The ranks of the processes that were sampled, from their launchers' variables. Each is read once,
 * on the scanner's thread, and a fixed number are remembered. For the event loop's thread. */
#pragma once

#include "collectors/bpf/profile_abi.h"
#include "daemon/helper.h"
#include "daemon/loop/worker.h"

enum { RANK_NONE = -1, RANK_AWAITED = -2 };

struct ranks;

/* `on_read` is called when some have been read. */
struct ranks *ranks_new(struct worker *worker, struct helper *helper, const struct host *host,
                        void (*on_read)(void *context), void *context);

/* Only while the worker is idle. */
void ranks_free(struct ranks *ranks);

/* The rank of the sample's process, which is looked for if need be. */
int ranks_ask(struct ranks *ranks, const struct leaf_sample *sample, int64_t now_ns);

/* The same for one that was RANK_AWAITED. After some seconds it is RANK_NONE instead. */
int ranks_get(const struct ranks *ranks, uint64_t process, int64_t now_ns);

/* Starts to read those that were asked for, unless a read is under way. */
void ranks_start_reads(struct ranks *ranks);
