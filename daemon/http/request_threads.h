/* Work that may block. It has a thread to itself while its connection is suspended, so that the
 * listener's thread goes on answering others. */
#pragma once

#include <microhttpd.h>

#include "lib/util/base.h"

struct request_threads;

struct request_threads *request_threads_new(void);
void request_threads_free(struct request_threads *threads);

/* For a request's callback, which is called again, as it was, once `work` has returned. False, with
 * nothing done, after request_threads_stop() or without room for a thread. */
bool request_threads_run(struct request_threads *threads, struct MHD_Connection *connection,
                         void (*work)(void *context), void *context);

/* Refuses more, and waits until no connection is suspended. */
void request_threads_stop(struct request_threads *threads);
