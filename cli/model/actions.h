/* The actions of `coretally model`, called as the subcommands of cli/commands/commands.h are. */
#pragma once

#include "lib/util/base.h"

int model_fit_action(int argc, char **argv);

/* Reads --decimal, which may be NULL. False after a usage error. */
bool read_decimal_flag(const char *text, char *mark);
#define DECIMAL_HELP "point or comma, where numbers such as 1,234 leave it open"
