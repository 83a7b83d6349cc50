/* Limits how often each ordinary user can make the daemon sample every CPU, and how much of the
 * event loop's time that takes. No I/O. */
#pragma once

#include "lib/util/base.h"

/* A zeroed one is empty. It has only the users who are above their steady rate now. */
struct user_limits {
    struct user_credit {
        int64_t uid;
        int64_t used_until_ns; /* how far ahead they have used up their rate */
    } * users;
    size_t count;
};

/* Whether the user may have one more, which is then counted: 100 a second, after a burst. */
bool user_limits_allow(struct user_limits *limits, int64_t uid, int64_t now_ns);

/* Lowers their rate so that they get at most a tenth of the event loop's time. */
void user_limits_charge(struct user_limits *limits, int64_t uid, int64_t now_ns, int64_t cpu_ns);

void user_limits_release(struct user_limits *limits);
