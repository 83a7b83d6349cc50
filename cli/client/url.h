/* The paths of requests, with users' text escaped. */
#pragma once

#include "lib/util/buf.h"

/* Appends `text` with everything but unreserved characters percent-encoded. */
void url_add_escaped(struct buf *url, const char *text);

/* Appends such as "/v1/jobs/" ID "/cpus". */
void url_add_path(struct buf *url, const char *before, const char *name, const char *after);

/* Appends ?name=value or &name=value; nothing where `value` is NULL. */
void url_add_parameter(struct buf *url, const char *name, const char *value);
