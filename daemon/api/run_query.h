/* Runs as they are now: those in the daemon's memory, laid over the stored ones. */
#pragma once

#include "daemon/api/listing.h"
#include "daemon/api/view.h"

/* The page's runs, in order, with those parts. *next is the cursor of the page after, or null. */
int run_query_page(struct view *view, const struct page *page, unsigned parts,
                   struct run_list *runs, json_t **next, struct error *error);

/* The same for a list that is searched, counted or sorted by one of run_sorts[], at a cost that
 * grows with the filter's runs. *paging is as from ranking_finish(). */
int run_query_ranked(struct view *view, const struct run_filter *filter,
                     struct listing_query *query, unsigned parts, struct run_list *runs,
                     json_t **paging, struct error *error);

/* The places of all the filter's runs, in order. */
int run_query_refs(struct view *view, const struct run_filter *filter, struct run_refs *refs,
                   struct error *error);

/* The run that the request's name, in any spelling, and its run, uid, host and cluster mean, if the
 * caller may see it. An array's id without a job of its own means its latest task. */
int run_query_find(struct view *view, unsigned parts, struct run **run, struct error *error);

/* The same, where the run's number is in a parameter of another name. */
int run_query_find_by(struct view *view, const char *number, unsigned parts, struct run **run,
                      struct error *error);

/* For an answer that came out empty: -ENOENT unless the caller can see some run of that app. */
int check_app(struct view *view, const char *app, struct error *error);

/* Gives a run from memory what only the store knows: its number, daemon_id, usual_* and those
 * parts. */
int run_query_complete(struct view *view, struct run *run, unsigned parts, struct error *error);

/* The runs of the filter that no stored summary counts: those that run, or are not stored yet.
 * They are read-only, and lack placement. */
int run_query_unsummarized(struct view *view, const struct run_filter *filter,
                           struct run_list *runs, struct error *error);
