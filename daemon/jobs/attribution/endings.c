#include "daemon/jobs/attribution/endings.h"

#include "daemon/jobs/attribution/owners.h"
#include "daemon/jobs/job_outcome.h"
#include "lib/util/alloc.h"

/* For how long, from the sample that found it, an ending waits for its job. */
#define WAIT_NS (10 * NS_PER_S)
#define WAITING_LIMIT 256

struct waiting_ending {
    uint64_t owner;
    int pid;
    struct exact_ending ending;
    int64_t found_ns;
};

static bool owner_has_job(const struct owner *owner, const struct job *job)
{
    for (size_t i = 0; i < owner->count; i++)
        if (owner->jobs[i].job == job)
            return true;
    return false;
}

/* Returns whether a job with a cgroup took it. One that `waited` is not for a job that was given an
 * older cgroup, since it may be from before that job. */
static bool give(struct job_table *table, const struct waiting_ending *end, bool waited)
{
    bool taken = false;
    /* An owner lasts only until the next is resolved. */
    for (size_t i = 0; table->count && i < owners_resolve(table, end->owner)->count; i++) {
        struct owner_job member = owners_resolve(table, end->owner)->jobs[i];
        if (waited && !member.job->ending.new_cgroup)
            continue;
        /* A job may put some of its own processes in cgroups further in, and wait for or kill them.
         */
        bool inside = !program_is_scheduler(end->ending.other_name) &&
                      owner_has_job(owners_resolve(table, end->ending.other_owner), member.job);
        job_note_ending(member.job, member.step, end->pid, &end->ending, inside);
        taken |= member.job->locator == LOCATOR_CGROUP;
    }
    return taken;
}

void endings_add(struct job_table *table, const struct exact_thread_record *record)
{
    struct waiting_ending end = {record->key.owner, (int)record->thread.pid, record->thread.ending,
                                 table->sampler->now_ns};
    end.ending.other_name[sizeof(end.ending.other_name) - 1] = '\0';
    if (!program_is_scheduler(record->thread.name) && !give(table, &end, false) &&
        table->n_endings < WAITING_LIMIT)
        *APPEND(table->endings, table->n_endings) = end;
}

void endings_retry(struct job_table *table)
{
    size_t kept = 0;
    for (size_t i = 0; i < table->n_endings; i++) {
        const struct waiting_ending *each = &table->endings[i];
        if (!give(table, each, true) && table->sampler->now_ns - each->found_ns < WAIT_NS)
            table->endings[kept++] = *each;
    }
    table->n_endings = kept;
    if (!kept)
        endings_release(table);
}

void endings_release(struct job_table *table)
{
    free(TAKE(table->endings));
    table->n_endings = 0;
}
