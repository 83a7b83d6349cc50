/* What a user would call the program in a process: for an interpreter its script or module, and for
 * the dynamic loader what it was asked to run. No other argument is kept, as it may be a secret. */
#pragma once

#include "lib/util/base.h"

#define PROGRAM_NAME_BYTES 64
#define PROGRAM_PATH_BYTES 512

struct program_id {
    char name[PROGRAM_NAME_BYTES]; /* UTF-8; "" if it is not known */
    char path[PROGRAM_PATH_BYTES]; /* of the executable, likewise */
    int language;                  /* above 0 for a script or a worker; alike for one language */
    bool worker; /* an interpreter that works for some script which its arguments do not name */
};

struct command_line {
    const char *name;      /* of the executable's file */
    const char *path;      /* the same with its folders; or "" */
    const char *arguments; /* each ends with a NUL, and the first is argv[0] */
    size_t size;           /* 0 if they were not read */
    bool cut;              /* there are more */
};

/* Whether the arguments of an executable of that name matter. */
bool program_runs_another(const char *name);

void program_identify(const struct command_line *command, struct program_id *program);
