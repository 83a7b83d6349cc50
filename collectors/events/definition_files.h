/* Finding and reading definition files and groups. */
#pragma once

#include "collectors/events/machine.h"
#include "lib/events/definitions.h"
#include "lib/events/group.h"

/* Our own table, and then PAPI's if it is installed and `with_papi` is set. */
void sources_read_standard(struct definitions *definitions, bool with_papi);

/* A comma-separated list of PAPI files, vendor files, mapfile.csv files and folders of them. */
int sources_read_list(struct definitions *definitions, const char *list, const char *cpu_id,
                      struct error *error);

/* Adds the names of the built-in groups and of those in `folder`, which may be NULL or absent. */
void sources_list_groups(const char *folder, struct texts *names);

/* The site's group of that name, or else the built-in one; see event_group_parse(). -ENOENT if
 * there is neither. */
int sources_read_group(const char *folder, const char *name, struct event_group *group,
                       struct error *error);
