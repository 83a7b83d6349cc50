/* A scratch folder for each test, which becomes the working directory. */
#pragma once

#include <ftw.h>
#include <sys/stat.h>

#include "lib/util/alloc.h"
#include "tests/unit/check.h"

static inline int scratch_enter(void **state)
{
    char *folder = xstrdup("/tmp/coretally-events-XXXXXX");
    *state = folder;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static inline int scratch_remove(const char *path, UNUSED const struct stat *status,
                                 UNUSED int type, UNUSED struct FTW *walk)
{
    return remove(path);
}

static inline int scratch_leave(void **state)
{
    AUTO_FREE char *folder = *state;
    return nftw(folder, scratch_remove, 16, FTW_DEPTH | FTW_PHYS);
}

#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

/* Writes a file, and makes its folders. */
static inline void put(const char *path, const char *text)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        AUTO_FREE char *folder = xstrndup(path, slash - path);
        mkdir(folder, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}
