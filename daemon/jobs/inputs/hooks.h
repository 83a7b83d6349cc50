/* Starts and ends from hooks and clients, on their way to the lifecycle. */
#pragma once

#include "collectors/host.h"
#include "daemon/jobs/lifecycle/events.h"

/* Looks up the cgroup and the process that the event's fields name, and checks the caller's right
 * to all that they name. Fails with -EINVAL or -EPERM. For any thread. */
int hook_event_check(struct hook_event *hook, const struct host *host, struct error *error);

/* After a check, whatever its result. */
void hook_event_release(struct hook_event *hook);
