/* Finds this node's own runs for the daemon, when an event comes for a job that has ended. */
#pragma once

#include "store/runs/runs.h"

/* Adds the run of that key, with those parts, if it is stored. */
int local_runs_add(sqlite3 *db, int64_t key, unsigned parts, struct run_list *list,
                   struct error *error);

/* Adds the last run of that id to start by that time, and the first to start after it. With
 * `time_us` 0, adds the last of all. */
int local_runs_add_near(sqlite3 *db, int64_t scope, const char *id, int64_t time_us, unsigned parts,
                        struct run_list *list, struct error *error);

/* Visits the scheduler's runs that finished since then, and either have steps but no batch script
 * or were ended while they had a cgroup. `name` is the run's alias, or else its id. */
typedef void local_run_visitor(void *context, const char *name, int64_t key, int64_t end_us);
int local_runs_visit_open_ended(sqlite3 *db, int64_t since_us, local_run_visitor *visit,
                                void *context, struct error *error);

/* As runs_next_changed(), among this node's own. A part that is damaged is left out, so that one
 * run cannot keep all later ones from the site. */
int local_runs_next_changed(sqlite3 *db, int64_t *cursor, struct run **run, struct error *error);
