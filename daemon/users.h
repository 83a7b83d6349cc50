/* The system's users and groups. Each call may block on a directory service. For any thread. */
#pragma once

#include "lib/util/base.h"

/* The caller frees it; NULL if there is none. */
char *user_name(int64_t uid);

/* Each takes a name or a number, and gives -1 if it is neither. */
int64_t user_uid(const char *name);
int64_t group_gid(const char *name);

/* Takes only a name. */
int64_t user_uid_by_name(const char *name);

bool user_in_group(int64_t uid, int64_t gid);
