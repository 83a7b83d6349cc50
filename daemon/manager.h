/* Starts, reloads and stops the daemon's parts, and runs the event loop that drives them. */
#pragma once

#include "collectors/host.h"
#include "daemon/config.h"

/* Takes the configuration and the host, and runs until a signal stops it. */
int manager_run(struct config *config, struct host *host, int argc, char **argv,
                struct error *error);
