#include "lib/accounting/node_count.h"

#include <limits.h>

#include "lib/util/alloc.h"
#include "lib/util/json.h"
#include "lib/util/text.h"

static int64_t count_number(const char *text)
{
    int64_t nodes;
    return text_to_int(text, 1, INT_MAX, &nodes) ? nodes : 0;
}

/* Flux has one broker on each node, and lists their ranks as in 0-3,5 or [0-3,5]. */
static int64_t count_ranks(const char *list)
{
    AUTO_FREE char *copy = xstrndup(list + (*list == '['), strcspn(list + (*list == '['), "]"));
    int64_t nodes = 0, first, last = -1;
    for (char *rest = copy, *range; (range = strsep(&rest, ","));) {
        const char *from = strsep(&range, "-");
        if (!text_to_int(from, last + 1, INT_MAX - 1, &first) ||
            !text_to_int(range ? range : from, first, INT_MAX - 1, &last))
            return 0;
        nodes += last - first + 1;
    }
    return nodes;
}

/* Of the first word and every `stride`th after it. */
static int64_t count_different(const char *list, size_t stride)
{
    AUTO_JSON json_t *names = json_object();
    AUTO_FREE char *copy = xstrdup(list);
    char *rest = copy;
    size_t index = 0;
    for (const char *word; (word = strtok_r(rest, " \t\r\n", &rest)); index++)
        if (index % stride == 0)
            json_object_set_new_nocheck(names, word, json_null());
    return (int64_t)json_object_size(names);
}

int64_t count_hosts(const char *list)
{
    return count_different(list, 1);
}

/* LSF follows each host with its number of slots. */
static int64_t count_hosts_with_slots(const char *list)
{
    return count_different(list, 2);
}

void node_count_read(struct node_count *count, const char *entry)
{
    /* Flux comes last, since it often runs inside another scheduler's job. */
    static const struct {
        const char *prefix;
        int64_t (*count)(const char *value);
    } variables[] = {
        {"SLURM_JOB_NUM_NODES=", count_number},
        {"LSB_MCPU_HOSTS=", count_hosts_with_slots},
        {"LSB_HOSTS=", count_hosts},
        {"PBS_NUM_NODES=", count_number},
        {"NHOSTS=", count_number},
        {"FLUX_JOB_RANKS=", count_ranks},
        {"FLUX_JOB_NNODES=", count_number},
    };
    for (size_t i = 0; i < (count->nodes ? count->rank : ARRAY_LEN(variables)); i++) {
        const char *value = text_after(entry, variables[i].prefix);
        int64_t nodes = value ? variables[i].count(value) : 0;
        if (nodes)
            *count = (struct node_count){nodes, i};
    }
}
