/* What people call the built-in metrics and the common events. */
#pragma once

#include "lib/text/figures.h"
#include "lib/util/json.h"

/* "Instructions per cycle" for "ipc", "Cycles" for "PAPI_TOT_CYC"; the name itself if it has no
 * label. */
const char *label_of(const char *name);

/* "DRAM" for "dram". */
const char *domain_label(const char *domain);

/* A metric's value with its unit: "2.41 GHz", "3.1%". */
struct shown show_metric(const char *name, double value);

/* {NAME: {label, unit}} for every spelling, in lower case. The unit "%" is for a share of 1. */
json_t *labels_to_json(void);
