/* `coretally job ID --nodes LIST`: one job, from the daemons of all its nodes. */
#pragma once

#include "cli/commands/args.h"
#include "lib/util/json.h"

/* The flags' values; NULL where not given. */
struct nodes_flags {
    const char *nodes, *token_file, *cacert, *timeout;
};

/* clang-format off */
#define NODES_FLAGS(given) \
    {"nodes", "LIST", "ask these nodes, such as 'n[001-256]' or a:7311,b:7312", \
     .text = &(given).nodes}, \
    {"token-file", "FILE", "the site's token (default: $CORETALLY_TOKEN)", \
     .text = &(given).token_file}, \
    {"cacert", "FILE", "the authority behind the nodes' certificates", .text = &(given).cacert}, \
    {"timeout", "DURATION", "how long a node may take (default: 5s)", .text = &(given).timeout}
/* clang-format on */

/* Asks each node for the run at `path`. Gives the exit status, having said what went wrong, and in
 * *job the merged run unless no node had one. That has the members per_node, and unanswered and
 * without_job: [{node, reason}]. */
int job_from_nodes(const char *path, const struct nodes_flags *flags, json_t **job);

/* The same for the job's profile, which then lacks over_time. */
int job_profile_from_nodes(const char *job_path, const char *profile_path,
                           const struct nodes_flags *flags, json_t **answer);

/* Names the nodes of such a job that are not in its figures. */
void job_print_left_out(FILE *out, const json_t *job);
