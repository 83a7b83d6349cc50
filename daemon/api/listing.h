/* The parameters that search, sort and count a list: search, sort, reverse, count and after. */
#pragma once

#include "daemon/api/parameters.h"
#include "lib/runs/search.h"

#define LISTING_PARAMETERS "search sort reverse count"

/* It points into the request and into itself, so it is not copied. A zeroed one is empty. */
struct listing_query {
    struct search_words words;
    size_t sort; /* among the names given; 0 by default */
    struct rank after;
    struct ranking ranking;
};

/* Whether the request has any of LISTING_PARAMETERS. */
bool listing_is_asked(const struct request *request);

/* `sort_name` gives the name of each order, and NULL after the last. */
int listing_parse(const struct request *request, const char *(*sort_name)(size_t index),
                  size_t limit, struct listing_query *query, struct error *error);

void listing_query_release(struct listing_query *query);
#define AUTO_LISTING_QUERY __attribute__((cleanup(listing_query_release)))
