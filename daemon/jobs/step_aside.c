#include "daemon/jobs/step_aside.h"

#include "daemon/jobs/job_cgroups.h"
#include "lib/util/alloc.h"

/* A scheduler makes a job's cgroup first, and confines it afterwards. */
#define CONFINING_NS (2 * NS_PER_S)

static bool overlap(struct cpus a, const struct cpus *b)
{
    cpus_intersect(&a, b);
    return cpus_next(&a, -1) >= 0;
}

static bool is_in(const struct job_table *table, const struct job *job,
                  const struct profiler *profiler, int pid)
{
    AUTO_PIDS struct pids own = {0};
    bool owners = job->run->uid == profiler->uid;
    job_pick_pids(job, table->sampler->host->proc_fd, &(struct pids){&pid, 1}, &own);
    /* LIKWID's access daemon leaves the tree of processes in which it was started. */
    if (job->locator == LOCATOR_PROCESS && profiler->kind == PROFILER_MSR && profiler->uid)
        return own.count || owners;
    if (job_is_located(job))
        return own.count;
    /* A job that is known only by its CPUs must not be taken to have the node's monitors in it. */
    return (owners || profiler->kind == PROFILER_TASKS) &&
           (own.count || job == job_table_sole(table));
}

static bool has_ended(const struct profiler *profiler)
{
    return cpus_next(&profiler->cpus, -1) < 0;
}

/* A short one may be gone, or be a zombie that no cgroup lists, before it is looked at. Its parent
 * then tells where the next of its series will start. */
static bool belongs_to(const struct job_table *table, const struct job *job,
                       const struct profiler *profiler)
{
    return (!has_ended(profiler) && is_in(table, job, profiler, profiler->pid)) ||
           (profiler->closed && profiler->parent && job->run->uid == profiler->uid &&
            is_in(table, job, profiler, profiler->parent));
}

/* Looking into a job takes time, so those on the profiler's CPUs come first. Jobs are in the order
 * of their coming, which puts the outermost first. */
static int64_t find_job(const struct job_table *table, const struct profiler *profiler)
{
    for (int pass = 0; pass < 4; pass++)
        for (size_t i = 0; i < table->count; i++) {
            const struct job *job = table->jobs[i];
            if (job_is_open(job) && overlap(job->cpus, &profiler->cpus) == (pass < 2) &&
                job_is_system(job) == (pass % 2 == 0) && belongs_to(table, job, profiler))
                return job->run->key;
        }
    return 0;
}

/* What is known of that process. One that has ended before it could be looked at is taken for one
 * more of its parent's series of short runs. */
static const struct placed_profiler *find_earlier(const struct step_aside *aside,
                                                  const struct profiler *profiler)
{
    const struct placed_profiler *found = NULL;
    for (size_t i = 0; i < aside->count; i++) {
        const struct profiler *earlier = &aside->profilers[i].profiler;
        if (earlier->kind != profiler->kind || earlier->uid != profiler->uid)
            continue;
        if (earlier->pid == profiler->pid)
            return &aside->profilers[i];
        if (has_ended(profiler) && earlier->recent && earlier->parent == profiler->parent)
            found = &aside->profilers[i];
    }
    return found;
}

void step_aside_update(struct step_aside *aside, const struct job_table *table,
                       const struct profiler *profilers, size_t count)
{
    struct step_aside next = {0};
    for (const struct profiler *each = profilers; each < profilers + count; each++) {
        if (has_ended(each) && !each->recent)
            continue;
        const struct placed_profiler *earlier = find_earlier(aside, each);
        struct placed_profiler *placed = APPEND(next.profilers, next.count);
        *placed = (struct placed_profiler){*each, earlier ? earlier->job_key : 0};
        if (earlier)
            cpus_unite(&placed->profiler.cpus, &earlier->profiler.cpus);
        /* A profiler may be noticed before its job is, so a new one is looked for again. */
        if (!placed->job_key && (!earlier || earlier->profiler.recent))
            placed->job_key = find_job(table, each);
    }
    step_aside_release(aside);
    aside->profilers = next.profilers;
    aside->count = next.count;
}

void step_aside_release(struct step_aside *aside)
{
    free(TAKE(aside->profilers));
    aside->count = 0;
    aside->shared = (struct cpus){0};
}

static bool is_profiled(const struct step_aside *aside, const struct job *job)
{
    for (size_t i = 0; i < aside->count; i++)
        if (aside->profilers[i].job_key == job->run->key)
            return true;
    return false;
}

/* Whether anything is counted for it. */
static bool is_counted(const struct job *job, const struct job *sole)
{
    return job_is_open(job) && job->state != JOB_WAITING &&
           (job_is_located(job) || (job_is_system(job) && (job->bound || job == sole)));
}

static bool is_being_confined(const struct job *job, int64_t now_ns)
{
    return job_is_system(job) && job->locator == LOCATOR_CGROUP && !job->bound &&
           (!job->start_ns || now_ns - job->start_ns < CONFINING_NS);
}

/* Whether the job's CPUs are kept from a profiler of that user, in `profiled` or in no job. A job
 * inside another needs no say of its own. */
static bool keeps_its_cpus(const struct job *job, const struct job *profiled, uint32_t uid,
                           int64_t now_ns)
{
    bool own_run = job->run->uid == uid && (!job_is_system(job) || job->locator == LOCATOR_PROCESS);
    return !job->wants_pause && !job->account->nested && !own_run &&
           !(profiled && profiled->bound && is_being_confined(job, now_ns));
}

struct cpus step_aside_decide(struct step_aside *aside, const struct job_table *table,
                              enum job_pause policy)
{
    const struct sampler *sampler = table->sampler;
    const struct job *sole = job_table_sole(table);
    struct cpus freed = {0}, wanted = {0};
    AUTO_FREE const struct job **others = NULL;
    size_t n_others = 0;
    for (size_t i = 0; i < table->count; i++)
        if (is_counted(table->jobs[i], sole) && !is_profiled(aside, table->jobs[i]))
            *APPEND(others, n_others) = table->jobs[i];

    for (size_t i = 0; policy != JOB_PAUSE_NEVER && i < aside->count; i++) {
        const struct profiler *profiler = &aside->profilers[i].profiler;
        const struct job *job = job_table_by_key(table, aside->profilers[i].job_key);
        job = job && job_is_open(job) ? job : NULL;
        /* Outside a job, these may be monitors that never end. */
        if (!job && profiler->kind != PROFILER_TASKS)
            continue;
        struct cpus cpus = profiler->cpus;
        if (job)
            cpus_unite(&cpus, &job->cpus);
        cpus_intersect(&cpus, &sampler->topology->online);
        cpus_unite(&wanted, &cpus);
        for (size_t other = 0; other < n_others && !(job && policy == JOB_PAUSE_ALWAYS); other++)
            if (keeps_its_cpus(others[other], job, profiler->uid, sampler->now_ns))
                cpus_subtract(&cpus, &others[other]->cpus);
        cpus_unite(&freed, &cpus);
    }
    aside->shared = wanted;
    cpus_subtract(&aside->shared, &freed);
    return freed;
}

void step_aside_note_gaps(const struct step_aside *aside, const struct job_table *table)
{
    const struct sampler *sampler = table->sampler;
    const struct job *sole = job_table_sole(table);
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        if (is_counted(job, sole) && overlap(job->cpus, &sampler->aside) &&
            (!is_being_confined(job, sampler->now_ns) || is_profiled(aside, job)))
            job_note_limit(job, LIMIT_PROFILED);
    }
}
