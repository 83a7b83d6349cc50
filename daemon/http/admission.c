#include "daemon/http/admission.h"

#define QUOTA_REMOTE ROLE_LIMIT

static bool same_caller(const struct peer *a, const struct peer *b)
{
    return a->uid == b->uid && (a->uid >= 0 || IN6_ARE_ADDR_EQUAL(&a->address, &b->address));
}

static void take_slot(struct slot **quota, struct slot *slot, const struct peer *peer)
{
    *slot = (struct slot){.peer = peer, .next = *quota, .link = quota};
    if (slot->next)
        slot->next->link = &slot->next;
    *quota = slot;
}

bool admission_enter(struct admission *admission, struct slot *slot, const struct peer *peer,
                     enum role role)
{
    struct slot **quota = &admission->quotas[peer->uid < 0 ? QUOTA_REMOTE : role];
    size_t taken = 0, own = 0;
    for (const struct slot *other = *quota; other; other = other->next) {
        taken++;
        own += same_caller(other->peer, peer);
    }
    size_t each = taken < ADMISSION_QUOTA / 2 ? ADMISSION_EACH : ADMISSION_EACH_WHEN_CROWDED;
    if (role == ROLE_ADMIN ? taken >= ADMISSION_ADMIN_QUOTA
                           : taken >= ADMISSION_QUOTA || own >= each)
        return false;
    take_slot(quota, slot, peer);
    return true;
}

struct slot *admission_displace(struct admission *admission, const struct peer *peer,
                                int64_t now_ns)
{
    struct slot *own = NULL, *any = NULL;
    size_t taken = 0;
    for (struct slot *each = admission->quotas[QUOTA_REMOTE]; each; each = each->next, taken++) {
        if (!each->anonymous_ns || now_ns - each->anonymous_ns < ADMISSION_ANONYMOUS_NS)
            continue;
        any = each;
        own = same_caller(each->peer, peer) ? each : own;
    }
    struct slot *oldest = own ? own : peer->uid < 0 && taken >= ADMISSION_QUOTA ? any : NULL;
    if (oldest)
        admission_leave(oldest);
    return oldest;
}

bool admission_enter_overflow(struct admission *admission, struct slot *slot)
{
    size_t taken = 0;
    for (const struct slot *other = admission->overflow; other; other = other->next)
        taken++;
    if (taken < ADMISSION_OVERFLOW)
        take_slot(&admission->overflow, slot, NULL);
    return taken < ADMISSION_OVERFLOW;
}

bool admission_hold(const struct admission *admission, struct slot *slot, int64_t uid, size_t size)
{
    size_t unread = 0;
    for (size_t i = 0; i < ARRAY_LEN(admission->quotas); i++)
        for (const struct slot *other = admission->quotas[i]; other; other = other->next)
            unread += other->reading_uid == uid ? other->unread : 0;
    if (unread && unread + size > ADMISSION_UNREAD_BYTES)
        return false;
    slot->unread = size;
    slot->reading_uid = uid;
    return true;
}

void admission_leave(struct slot *slot)
{
    if (!slot->link)
        return;
    *slot->link = slot->next;
    if (slot->next)
        slot->next->link = slot->link;
    slot->link = NULL;
}
