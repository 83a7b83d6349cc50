/* The start or end of a job, on its way to the daemon. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/error.h"
#include "lib/util/json.h"

struct job_event {
    const char *kind; /* "start" or "end" */
    const char *id;
    int64_t time_us;
    json_t *body;
};

/* Sends it and reads the answer, all within `timeout_ms`. Gives the HTTP status, with the answer's
 * text appended to `answer`; fails where no whole answer came. */
int event_send(const struct job_event *event, const char *socket_path, int timeout_ms,
               struct buf *answer, struct error *error);

/* The same for the bytes of a reply; 0 while some are still to come. */
int event_parse_reply(const struct buf *reply, struct buf *answer);

/* Leaves it in the spool beside the socket, which only admins can write, for the daemon to replay.
 */
int event_spool(const struct job_event *event, const char *socket_path, struct error *error);

/* The wall clock. */
int64_t event_now_us(void);
