/* What the keys `site` and `role` ask of the writer: on a node to wake the sender, and on a site to
 * look after the nodes' running runs. Neither adds a wake-up of the daemon. */
#pragma once

#include "collectors/host.h"
#include "daemon/config.h"

/* At the start, and after each reload. `old` is NULL at the start. */
void site_configure(const struct config *config, const struct config *old, struct writer *writer);

/* For "role = site": makes the host one without counters and meters. */
void site_withhold_sources(struct host *host);
