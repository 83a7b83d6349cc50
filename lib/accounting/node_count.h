/* How many nodes a job has, by the variables that schedulers give to its hooks and its tasks. */
#pragma once

#include "lib/util/base.h"

struct node_count {
    int64_t nodes; /* 0 until a variable tells */
    size_t rank;   /* of the variable that told */
};

/* Takes in one NAME=VALUE of an environment. Where a job runs another scheduler inside it, the
 * outer one's count stands, whatever the order. */
void node_count_read(struct node_count *count, const char *entry);

/* The number of different names in a list that white space separates. */
int64_t count_hosts(const char *list);
