/* The usual body of a subcommand: ask one route, and show its answer. */
#pragma once

#include "cli/client/client.h"
#include "cli/commands/args.h"

struct query {
    const char *path;
    void (*show)(json_t *answer); /* for people: without --json and `csv` */
    bool csv;
    /* For a paged list, as client_get_list() takes them. */
    const char *rows;
    size_t limit;
    const char *after;
};

/* Prints the answer, and gives the exit status. */
int query_run(const struct args *args, const struct query *query);

/* The same for the number of rows that the list at `path` has. */
int query_count(const struct args *args, struct buf *path);

/* The exit status for an answer that has been shown. Complains if the answer lacks the stored
 * runs. */
int query_judge(const json_t *answer);

/* Adds a time as the user typed it, if any. Without a zone it is local, like the times shown. */
void query_add_time(struct buf *path, const char *name, const char *text);

/* That time alone, which the caller frees; NULL for NULL. */
char *query_local_time(const char *text);

/* Adds a parameter for each of the first `count` flags that was given, under the flag's name. */
void query_add_flags(struct buf *path, const struct flag *flags, size_t count);

/* clang-format off */
#define SINCE_FLAG(variable) \
    {"since", "TIME", "started then or later: 2027-01-02, 2027-01-02T09:00+01:00, or 2h (ago)", \
     .text = &(variable)}
#define UNTIL_FLAG(variable) \
    {"until", "TIME", "started before then; a time without a zone is local", .text = &(variable)}
#define UID_FLAG(variable) {"uid", "N", "of the user with that uid", .text = &(variable)}
#define RUN_FLAG(variable) \
    {"run", "N", "an earlier run of that id; 1 is the first", .text = &(variable)}
#define HOST_FLAG(variable) \
    {"host", "NAME", "one node of a job in a site-wide database", .text = &(variable)}
#define REVERSE_FLAG(variable) {"reverse", NULL, "in the opposite order", .set = &(variable)}
#define COUNT_FLAG(variable) {"count", NULL, "print only how many there are", .set = &(variable)}
#define CLUSTER_FLAG(variable) \
    {"cluster", "NAME", "that cluster's job, where several have the id", .text = &(variable)}
#define CSV_FLAG(variable) {"csv", NULL, "print CSV", .set = &(variable)}
/* clang-format on */
