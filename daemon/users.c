#include "daemon/users.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define USER_ENTRY_BYTES 16384
#define GROUP_ENTRY_BYTES (4 << 20) /* with the names of all its members */

struct user {
    struct passwd entry;
    char strings[USER_ENTRY_BYTES];
};

static const struct passwd *find_by_uid(int64_t uid, struct user *user)
{
    struct passwd *found = NULL;
    if (uid >= 0)
        getpwuid_r((uid_t)uid, &user->entry, user->strings, sizeof(user->strings), &found);
    return found;
}

char *user_name(int64_t uid)
{
    struct user user;
    const struct passwd *found = find_by_uid(uid, &user);
    return found ? xstrdup(found->pw_name) : NULL;
}

static int64_t as_number(const char *name)
{
    int64_t id;
    return text_to_int(name, 0, UINT32_MAX - 1, &id) ? id : -1;
}

int64_t user_uid_by_name(const char *name)
{
    struct user user;
    struct passwd *found = NULL;
    getpwnam_r(name, &user.entry, user.strings, sizeof(user.strings), &found);
    return found ? (int64_t)found->pw_uid : -1;
}

int64_t user_uid(const char *name)
{
    int64_t uid = user_uid_by_name(name);
    return uid >= 0 ? uid : as_number(name);
}

int64_t group_gid(const char *name)
{
    AUTO_FREE char *room = xrealloc(NULL, GROUP_ENTRY_BYTES, 1);
    struct group entry, *found = NULL;
    getgrnam_r(name, &entry, room, GROUP_ENTRY_BYTES, &found);
    return found ? (int64_t)found->gr_gid : as_number(name);
}

bool user_in_group(int64_t uid, int64_t gid)
{
    struct user user;
    const struct passwd *found = find_by_uid(uid, &user);
    if (!found)
        return false;

    int count = NGROUPS_MAX;
    AUTO_FREE gid_t *groups = xrealloc(NULL, count, sizeof(*groups));
    count = getgrouplist(found->pw_name, found->pw_gid, groups, &count);
    for (int i = 0; i < count; i++)
        if (groups[i] == gid)
            return true;
    return false;
}
