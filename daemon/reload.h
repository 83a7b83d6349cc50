/* Checks a configuration, and changes over to it without a gap in the samples. */
#pragma once

#include "daemon/manager.h"

/* Whether the settings could be run; changes nothing. */
int reload_check(const struct config *config, const struct host *host, struct error *error);

/* Reads the file again. If anything in it is wrong, logs that and keeps the old settings. */
void reload_config(struct backend *backend);
