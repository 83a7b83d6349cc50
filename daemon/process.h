/* The daemon as a process: its limits, its CPUs and its privilege. */
#pragma once

#include "lib/util/error.h"

/* Before any fork or thread: lifts the limit on descriptors, blocks the signals that the event
 * loop takes, and moves off the CPUs that the kernel keeps quiet for jobs. */
void process_prepare(void);

/* Whom the daemon will run as. */
struct identity {
    const char *name; /* NULL to stay who it is */
    uid_t uid;
    gid_t gid;
};
int identity_find(const char *user, struct identity *identity, struct error *error);

/* Makes the folder that holds `path`, if there is none, for that user. */
int process_make_parent(const char *path, mode_t mode, const struct identity *owner,
                        struct error *error);

/* Becomes that user and gives up every capability, for good. Before any thread. */
int process_drop_privilege(const struct identity *identity, struct error *error);
