/* An application's run table as the input of a fit. The table has counts per process and powers per
 * node; a model takes both per node, beside the cores in use there. */
#pragma once

#include "cli/model/input_table.h"

/* Asks the daemon for the latest runs, and leaves out those that failed. `since` may be NULL. */
int app_load(const char *socket, const char *app, const char *since, struct input_table *table,
             struct error *error);

/* Reads a run table that was saved as CSV into the wanted columns. */
int app_load_file(struct input_table *table, const char *path, struct error *error);
