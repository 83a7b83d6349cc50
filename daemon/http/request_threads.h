/* Work that may block. It gets a thread of its own while its connection is suspended, so that the
 * listener's thread goes on answering others. */
#pragma once

#include <microhttpd.h>

#include "lib/util/base.h"

struct errands;

struct errands *errands_new(void);
void errands_free(struct errands *errands);

/* For a request's callback, which is called again, as it was, once `work` has returned. False, with
 * nothing done, after errands_stop() or without room for a thread. */
bool errands_run(struct errands *errands, struct MHD_Connection *connection,
                 void (*work)(void *context), void *context);

/* Refuses more, and waits until no connection is suspended. */
void errands_stop(struct errands *errands);
