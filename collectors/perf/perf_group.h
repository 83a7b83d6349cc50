/* Perf events of one CPU that count together and are read with one call. */
#pragma once

#include "collectors/bpf/abi.h"
#include "collectors/events/plan.h"
#include "collectors/host.h"

/* A zeroed one is empty. */
struct perf_group {
    size_t count;
    int fds[GROUP_LIMIT];
    uint8_t natives[GROUP_LIMIT];
    uint64_t last[GROUP_LIMIT], last_enabled_ns, last_running_ns;
};

/* The code that counts a native on that CPU, or NULL. */
const struct event_code *native_code(const struct native_event *native, int cpu);

/* As the host's perf_open(), but -EMFILE where that leaves too few descriptors for other work. */
int perf_open_sparing(struct host *host, const struct perf_request *request, int leader);

/* Opens one more event; the group stays disabled. -ENOENT without a code. */
int group_add(struct perf_group *group, struct host *host, const struct event_code *code, int cpu,
              size_t native);
int group_enable(const struct perf_group *group, struct host *host, bool enable);

/* What each event counted since the last read; all zero if the read fails. */
void group_read(struct perf_group *group, struct host *host, struct exact_reading *deltas);
void group_close(struct perf_group *group, struct host *host);

/* Why an event cannot be opened, from the errno, and what to do about it. */
struct refusal {
    const char *reason, *remedy;
};
struct refusal group_refusal(int error);
