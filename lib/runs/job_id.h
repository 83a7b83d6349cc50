/* The other ways in which users write a scheduler's job ids: 100_4, 100+1, 123 for 123.server,
 * 123[4], and Flux's. */
#pragma once

#include "lib/runs/run.h"

#define SPELLING_LIMIT 5

/* One thing that a name may mean. */
struct spelling {
    enum spelling_kind {
        SPELLING_ID,      /* the job with the id `text` */
        SPELLING_PREFIX,  /* one whose id is `text`, a dot and more */
        SPELLING_ARRAY,   /* the task `index` of the array `text`; with -1, any */
        SPELLING_HET_JOB, /* the component `index` of the heterogeneous job `text` */
    } kind;
    char text[256];
    int64_t index;
};

/* What `name` may mean if no job has just that id, likeliest first. Gives their number. */
size_t job_id_spellings(const char *name, struct spelling spellings[SPELLING_LIMIT]);

/* False for any run under an id that an ordinary user chose. */
bool spelling_matches(const struct spelling *spelling, const struct run *run);
