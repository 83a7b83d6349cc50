/* One page of a sorted list, picked from rows that come in any order. Its memory grows with the
 * page, and not with the list. */
#pragma once

#include "lib/util/json.h"

/* A row's place: by `number`, largest first and NAN last; then by `text`, with digits read as
 * numbers; then by the latest start and the highest key. */
struct rank {
    double number;
    const char *text; /* NULL is as "" */
    int64_t start_us, key;
};

struct ranks {
    struct rank *items; /* they own their texts */
    size_t count;
    bool bounded; /* items[kept - 1] is the last that can still be on the page */
};

/* Set the first four members, and leave the rest zero. */
struct ranking {
    size_t limit;
    bool reversed;            /* but NAN still comes last */
    const struct rank *after; /* the page starts after that; or NULL */
    bool counting;            /* every row will be added, and `previous` is wanted */

    size_t total, offset; /* the rows that were added, and those of them before the page */
    struct ranks page, before;
};

void ranking_release(struct ranking *ranking);
#define AUTO_RANKING __attribute__((cleanup(ranking_release)))

/* False where the row is known to lie beyond the page, and so does any that would follow it. */
bool ranking_add(struct ranking *ranking, struct rank row);

/* Leaves the page's rows in `page`, in order. Gives an object with the cursor "next" and, if
 * counting, "total", "offset" and "previous", which is "" for the first page. */
json_t *ranking_finish(struct ranking *ranking);

/* The cursor of the page that starts after that row. */
json_t *rank_cursor(const struct rank *row);

/* Reads a cursor, into which `rank` then points. */
bool rank_parse(const char *cursor, struct rank *rank);
