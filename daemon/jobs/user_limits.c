#include "daemon/jobs/user_limits.h"

#include "lib/util/alloc.h"

#define EVENT_NS (10 * NS_PER_MS)
#define BURST_NS (20 * NS_PER_S)
#define LOOP_SHARE_DIVISOR 10

static struct user_credit *find_user(struct user_limits *limits, int64_t uid, int64_t now_ns)
{
    for (size_t i = limits->count; i-- > 0;)
        if (limits->users[i].used_until_ns <= now_ns)
            limits->users[i] = limits->users[--limits->count];
        else if (limits->users[i].uid == uid)
            return &limits->users[i];
    struct user_credit *user = APPEND(limits->users, limits->count);
    *user = (struct user_credit){uid, now_ns};
    return user;
}

bool user_limits_allow(struct user_limits *limits, int64_t uid, int64_t now_ns)
{
    struct user_credit *user = find_user(limits, uid, now_ns);
    if (user->used_until_ns > now_ns + BURST_NS)
        return false;
    user->used_until_ns += EVENT_NS;
    return true;
}

void user_limits_charge(struct user_limits *limits, int64_t uid, int64_t now_ns, int64_t cpu_ns)
{
    find_user(limits, uid, now_ns)->used_until_ns += MAX(cpu_ns * LOOP_SHARE_DIVISOR - EVENT_NS, 0);
}

void user_limits_release(struct user_limits *limits)
{
    free(TAKE(limits->users));
    limits->count = 0;
}
