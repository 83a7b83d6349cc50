/* The folder in which hooks leave the events that they could not deliver. */
#pragma once

#include "daemon/jobs/job_table.h"
#include "daemon/process.h"

struct spool;

/* Makes the folder beside the socket, or takes over one that a hook made. Needs privilege. */
int spool_prepare(const struct http_options *options, const struct identity *owner,
                  struct error *error);

/* Replays what is there, and then whatever comes. */
struct spool *spool_open(sd_event *event, struct jobs *jobs);
void spool_close(struct spool *spool);
