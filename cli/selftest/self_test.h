/* coretally doctor --self-test: runs known loads as jobs, and checks the daemon's figures. */
#pragma once

#include "lib/util/base.h"

/* Prints the result and gives the exit status. `sysfs` is where the meters' files are. */
int self_test(const char *socket, const char *sysfs, bool json);
