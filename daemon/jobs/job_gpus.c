#include "daemon/jobs/job_gpus.h"

#include "lib/accounting/job_environment.h"

void job_gpus_give(struct job *job, const char *list, enum basis basis)
{
    uint64_t places;
    if (!job_is_system(job) || basis < job->gpus.basis || !gpu_list_parse(list, &places))
        return;
    /* Each step's variable has its own part of the job's GPUs. */
    job->gpus.given = basis == BASIS_GIVEN ? places : job->gpus.given | places;
    job->gpus.basis = basis;
}

static uint64_t given_slots(const struct job *job, const struct gpu_readings *gpus)
{
    uint64_t slots = 0;
    for (size_t place = 0; place < gpus->count; place++)
        if (job->gpus.given >> place & 1)
            slots |= UINT64_C(1) << gpus->all[place].slot;
    return slots;
}

/* Slurm may number the GPUs by their device files, and we do by their addresses. So one that the
 * job uses and was not given is taken for one of those that it was given and has not used. */
static uint64_t renumber(uint64_t given, uint64_t used)
{
    uint64_t unused = given & ~used;
    for (uint64_t extra = used & ~given; extra && unused; extra &= extra - 1) {
        given ^= (unused & -unused) | (extra & -extra);
        unused &= unused - 1;
    }
    return given;
}

/* A user can set a task's variable. It therefore yields to the scheduler's word, to any other job's
 * use of the GPU, and to an older job's variable. */
void job_gpus_settle(const struct job_table *table, const struct gpu_readings *gpus)
{
    uint64_t taken = 0;
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        if (!job_is_open(job) || !job_is_system(job))
            continue;
        job->gpus.own = renumber(given_slots(job, gpus), job->gpus.mask);
        taken |= job->gpus.mask | (job->gpus.basis == BASIS_GIVEN ? job->gpus.own : 0);
    }
    for (size_t i = 0; i < table->count; i++) {
        struct job_gpus *claim = &table->jobs[i]->gpus;
        if (!job_is_open(table->jobs[i]) || claim->basis != BASIS_ENVIRONMENT)
            continue;
        uint64_t lost = taken & ~claim->mask;
        for (size_t k = 0; claim->own && k < table->count; k++) {
            const struct job *other = table->jobs[k];
            if (k == i || !job_is_open(other))
                continue;
            if (other->gpus.basis == BASIS_GIVEN)
                lost |= other->gpus.own;
            else if (other->run->key < table->jobs[i]->run->key)
                lost |= other->gpus.own & ~claim->mask;
        }
        claim->own &= ~lost;
    }
}

int job_gpus_count(const struct job *job)
{
    /* The scheduler's word stands where no driver can be read, too. */
    int given = job->gpus.basis == BASIS_GIVEN ? __builtin_popcountll(job->gpus.given) : 0;
    return MAX(__builtin_popcountll(job->gpus.mask | job->gpus.own), given);
}
