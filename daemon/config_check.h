/* Whether a configuration can work on this machine: for --check, the start and a reload. */
#pragma once

#include "collectors/host.h"
#include "daemon/config.h"

/* Opens nothing and changes nothing. Logs warnings. */
int config_check(const struct config *config, const struct host *host, struct error *error);
