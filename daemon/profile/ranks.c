#include "daemon/profile/ranks.h"

#include "lib/util/alloc.h"
#include "lib/util/clock.h"

#define WAIT_NS (5 * NS_PER_S)
#define LEAST_PLACES 1024
/* A process may have any of so many places. With one, a few ranks of a full node would share it. */
#define WAYS 8

struct known_rank {
    uint64_t process;
    int64_t asked_ns;
    uint64_t used; /* the number of the last sample */
    int rank;
};

struct questions {
    struct question {
        uint64_t process;
        int64_t sampled_ns;
        int pid, rank;
    } * items;
    size_t count;
};

struct ranks {
    struct work work;
    struct worker *worker;
    struct helper *helper;
    const struct host *host;
    void (*on_read)(void *context);
    void *context;
    struct questions waiting, under_way;
    size_t places;
    struct known_rank *known;
    uint64_t samples;
};

/* The process's place, or else the one that it should take. */
static struct known_rank *place_for(const struct ranks *ranks, uint64_t process)
{
    struct known_rank *first = &ranks->known[process % (ranks->places / WAYS) * WAYS];
    struct known_rank *oldest = first;
    for (struct known_rank *known = first; known < first + WAYS; known++) {
        if (known->process == process)
            return known;
        oldest = known->used < oldest->used ? known : oldest;
    }
    return oldest;
}

static void read_ranks(struct work *work)
{
    struct ranks *ranks = (struct ranks *)work;
    for (size_t i = 0; i < ranks->under_way.count; i++) {
        struct question *question = &ranks->under_way.items[i];
        struct process_private facts;
        struct task_stat stat;
        helper_read_process(ranks->helper, question->pid, PRIVATE_ENVIRONMENT, &facts);
        int64_t since_ns = clock_ns(CLOCK_MONOTONIC) - question->sampled_ns;
        /* A process that is younger than the sample has only been given the same pid. */
        if (facts.has_rank && task_read_stat(ranks->host->proc_fd, question->pid, 0, &stat) == 0 &&
            process_age_ns(stat.start_ticks) >= since_ns)
            question->rank = (int)facts.rank;
    }
}

static void take_ranks(struct work *work)
{
    struct ranks *ranks = (struct ranks *)work;
    for (size_t i = 0; i < ranks->under_way.count; i++) {
        const struct question *question = &ranks->under_way.items[i];
        struct known_rank *known = place_for(ranks, question->process);
        if (known->process == question->process)
            known->rank = question->rank;
    }
    free(ranks->under_way.items);
    ranks->under_way = (struct questions){0};
    ranks->on_read(ranks->context);
}

void ranks_start_reads(struct ranks *ranks)
{
    if (!ranks->waiting.count || ranks->under_way.count)
        return;
    ranks->under_way = ranks->waiting;
    ranks->waiting = (struct questions){0};
    worker_submit(ranks->worker, &ranks->work);
}

int ranks_get(const struct ranks *ranks, uint64_t process, int64_t now_ns)
{
    const struct known_rank *known = place_for(ranks, process);
    if (known->process != process ||
        (known->rank == RANK_AWAITED && now_ns - known->asked_ns > WAIT_NS))
        return RANK_NONE;
    return known->rank;
}

int ranks_ask(struct ranks *ranks, const struct leaf_sample *sample, int64_t now_ns)
{
    struct known_rank *known = place_for(ranks, sample->process);
    if (known->process != sample->process) {
        /* An exec can take long, and a read during it would deny the rank for good. */
        if (sample->flags & LEAF_IN_EXEC || ranks->waiting.count >= ranks->places)
            return RANK_NONE;
        *known = (struct known_rank){sample->process, now_ns, .rank = RANK_AWAITED};
        *APPEND(ranks->waiting.items, ranks->waiting.count) = (struct question){
            sample->process, (int64_t)sample->time_ns, (int)sample->pid, RANK_NONE};
    }
    known->used = ++ranks->samples;
    return ranks_get(ranks, sample->process, now_ns);
}

struct ranks *ranks_new(struct worker *worker, struct helper *helper, const struct host *host,
                        void (*on_read)(void *context), void *context)
{
    struct ranks *ranks = xcalloc(1, sizeof(*ranks));
    *ranks = (struct ranks){{read_ranks, take_ranks}, worker, helper, host, on_read, context};
    ranks->places = LEAST_PLACES + 16 * (size_t)host->cpu_limit;
    ranks->known = xcalloc(ranks->places, sizeof(*ranks->known));
    return ranks;
}

void ranks_free(struct ranks *ranks)
{
    free(ranks->waiting.items);
    free(ranks->known);
    free(ranks);
}
