/* The folder in which hooks leave the events that they could not deliver. */
#pragma once

#include "daemon/jobs/inputs/discovery.h"
#include "daemon/process.h"

struct spool;

/* Makes the folder beside the socket, or takes over one that a hook made. Needs privilege. */
int spool_prepare(const struct http_options *options, const struct identity *owner,
                  struct error *error);

/* Replays what is there, and then whatever comes. A file is removed once its event is stored. */
struct spool *spool_open(sd_event *event, const char *socket, struct lifecycle *lifecycle,
                         struct discovery *discovery, struct writer *writer);

/* No event of the spool's may be waiting in the lifecycle. */
void spool_close(struct spool *spool);

/* Replays the files that have come, so that a hook's live event follows them. False while a long
 * backlog is still being replayed. */
bool spool_catch_up(struct spool *spool);
