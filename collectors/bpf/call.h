/* Every use of bpf() on the loaded program and its maps. Before Linux 5.19, the setting
 * kernel.unprivileged_bpf_disabled refuses even these to a process without privilege, so they hold
 * no pointers and can be sent to the helper. */
#pragma once

#include <stddef.h>

#include "collectors/bpf/abi.h"

#define EXACT_CALL_BYTES (64 << 10) /* of a call's keys and values together */

enum exact_operation {
    EXACT_RUN, /* the keys are CPUs, or -1 for any; each value gets 0 or a negative errno */
    EXACT_PUT_COUNTER,
    EXACT_DELETE,
    EXACT_LOOKUP,
    EXACT_TAKE, /* looks up, and deletes */
    /* These fill in the keys too, set `count`, and give -ENOENT with the last of a map's items. */
    EXACT_LOOKUP_BATCH,
    EXACT_TAKE_BATCH,
};

struct exact_call {
    enum exact_operation operation;
    int fd;                              /* the map, or the program to run */
    abi_u32 key_size, value_size, count; /* there is room for `count` keys and as many values */
    abi_u32 bucket;                      /* where the next batch starts */
    int counter_fd;                      /* for EXACT_PUT_COUNTER */
    struct exact_request request;        /* for EXACT_RUN */
};

/* Returns 0 or a negative errno. */
int exact_call(struct exact_call *call, void *keys, void *values);

/* The same for a call from another process, whose sizes are not trusted. `data` has
 * EXACT_CALL_BYTES, for the keys and then the values. */
int exact_call_checked(struct exact_call *call, char *data);

/* Has a call made with privilege. */
struct helper;
typedef int exact_relay(struct helper *helper, struct exact_call *call, void *keys, void *values);
