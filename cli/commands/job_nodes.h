/* `coretally job ID --nodes LIST`: one job, from the daemons of all its nodes. */
#pragma once

#include "cli/commands/args.h"
#include "lib/util/json.h"

/* The flags' values; NULL where not given. */
struct nodes_flags {
    const char *nodes, *token_file, *cacert, *timeout;
};

/* Asks each node for the run at `path`. Gives the exit status, having said what went wrong, and in
 * *job the merged run unless no node had one. That has the members per_node, and unanswered and
 * without_job: [{node, reason}]. */
int job_from_nodes(const char *path, const struct nodes_flags *flags, json_t **job);

/* Names the nodes of such a job that are not in its figures. */
void job_print_left_out(FILE *out, const json_t *job);
