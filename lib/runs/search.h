/* Searching and sorting runs, in the same way for those in memory and those that are stored. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/ranking.h"

#define SEARCH_WORD_LIMIT 8

/* Words that must all occur, in any letter case of ASCII. A zeroed one has none. */
struct search_words {
    char *storage;
    const char *items[SEARCH_WORD_LIMIT];
    size_t count;
};

/* Splits `text`, which may be NULL, at white space. False if it has too many words. */
bool search_words_parse(const char *text, struct search_words *words);
void search_words_release(struct search_words *words);

/* Whether each word is part of one of the texts, which may be NULL. */
bool search_words_match(const struct search_words *words, const char *const *texts, size_t count);

/* The same for a run, of which it reads the members named in RUN_SEARCH_MEMBERS. */
bool search_words_match_run(const struct search_words *words, const struct run *run);
#define RUN_SEARCH_MEMBERS "id name app user array_job_id array_task_id"

struct run_sort {
    const char *name;
    const char *members;                     /* those that it reads, between spaces */
    double (*figure)(const struct run *run); /* or NULL, to sort by its only member */
};
extern const struct run_sort run_sorts[]; /* the first is by start; ends with a NULL name */

/* Gives runs their places. */
struct run_ranker {
    const struct run_sort *sort;
    const struct run_field *field;
};
struct run_ranker run_ranker(const struct run_sort *sort);

/* Points into the run. */
struct rank run_rank(struct run_ranker ranker, const struct run *run);

/* The CPUs that it was given, times its runtime; or NAN. */
double run_core_hours(const struct run *run);
