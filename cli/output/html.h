/* A job's report as one HTML file: the web page's own scripts, with the daemon's answers inside. */
#pragma once

#include "lib/util/error.h"
#include "lib/util/json.h"

/* Writes the report of `run`, an answer of GET /v1/jobs/ID or a merged job, to `path`; "-" is
 * standard output. Asks the daemon for the rest, and says in the report what it could not get. */
int html_write_report(const char *socket, json_t *run, const char *path, struct error *error);
