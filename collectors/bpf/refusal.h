/* Tells why the kernel refused a BPF program. For one thread, which does the loading. */
#pragma once

#include "lib/util/error.h"

/* Before a load: keeps the end of libbpf's warnings, which hold the verifier's, and prints none. */
void refusal_listen(void);

/* After one that failed with that negative errno. The warnings may show kernel addresses, so they
 * go to standard error and not into `error`, which any user can read. */
int refusal_explain(int result, struct error *error);
