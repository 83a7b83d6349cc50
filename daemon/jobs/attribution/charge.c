#include "daemon/jobs/attribution/charge.h"

#include "daemon/jobs/attribution/owners.h"
#include "daemon/jobs/job_cpu_time.h"
#include "lib/accounting/share.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* A walk of a user's processes that takes longer is repeated only after 200 times as long. */
#define SLOW_WALK_NS (5 * NS_PER_MS)

/* Room for share_cpus(), kept between samples. */
struct shares {
    struct claimant *claimants;
    size_t capacity;
    struct share_scratch *scratch;
    double *busy_ns;
    struct count *counts, *part; /* what is being divided, by CPU; one claimant's part of a CPU */
    size_t n_events;
    const struct job **holders; /* by CPU: the job that gets all that exact jobs leave of it */
};

void charge_release(struct job_table *table)
{
    struct shares *shares = TAKE(table->shares);
    if (!shares)
        return;
    free(shares->claimants);
    free(shares->scratch);
    free(shares->busy_ns);
    free(shares->counts);
    free(shares->part);
    free(shares->holders);
    free(shares);
}

static struct shares *prepare(struct job_table *table)
{
    const struct ledger *ledger = table->sampler->ledger;
    size_t cpus = ledger->cpu_limit, events = ledger->layout.n_cpu_events;
    if (table->shares && table->shares->capacity >= table->count &&
        table->shares->n_events == events)
        return table->shares;
    charge_release(table);
    struct shares *shares = table->shares = xcalloc(1, sizeof(*shares));
    shares->capacity = 2 * table->count;
    shares->n_events = events;
    shares->claimants = xcalloc(shares->capacity, sizeof(*shares->claimants));
    shares->scratch = xcalloc(cpus, sizeof(*shares->scratch));
    shares->busy_ns = xcalloc(cpus, sizeof(*shares->busy_ns));
    shares->counts = xcalloc(cpus * events, sizeof(*shares->counts));
    shares->part = xcalloc(events, sizeof(*shares->part));
    shares->holders = xcalloc(cpus, sizeof(*shares->holders));
    return shares;
}

/* Whether it gets whole CPUs because nothing tells its tasks from others. */
static bool takes_whole_cpus(const struct job *job, const struct sampler *sampler,
                             const struct job *sole)
{
    return job_is_open(job) && job->state != JOB_STARTING && job_is_system(job) &&
           !job_is_exact(job, sampler) && (job->bound || (job == sole && !job_is_located(job)));
}

static void charge_owner(struct job_table *table, int cpu, int entry)
{
    struct sampler *sampler = table->sampler;
    const struct owner *owner = owners_resolve(table, sampler_owner(sampler, cpu, entry));
    if (!owner->count)
        return;
    struct usage usage = sampler_usage(sampler, cpu, entry);
    for (size_t i = 0; i < owner->count; i++) {
        struct job *job = owner->jobs[i].job;
        struct job_step *step = owner->jobs[i].step < 0 ? NULL : &job->steps[owner->jobs[i].step];
        if (step && !step->totals)
            step->totals = missing_figures(sampler->ledger->layout.n_columns);
        /* A user must not be able to take their work off a scheduler's job by starting their own.
         */
        const struct job *outer = i                    ? owner->jobs[0].job
                                  : job_is_system(job) ? NULL
                                                       : table->shares->holders[cpu];
        if (outer)
            job_note_within(job, outer);
        ledger_charge(sampler->ledger, job->account, cpu, &usage, step ? step->totals : NULL,
                      outer);
    }
}

/* The job inside which it runs, where BPF cannot say; or NULL. An admin's job is never inside a
 * user's. */
static const struct job *enclosing_job(const struct job_table *table, const struct job *job)
{
    const struct job *outer = job->inside_key ? job_table_by_key(table, job->inside_key) : NULL;
    return outer && job_is_open(outer) && (job_is_system(outer) || !job_is_system(job)) ? outer
                                                                                        : NULL;
}

static void charge_share(void *context, const struct claimant *claimant, int cpu, double fraction,
                         double cpu_ns)
{
    struct job_table *table = context;
    struct shares *shares = table->shares;
    struct job *job = claimant->owner;
    for (size_t event = 0; event < shares->n_events; event++) {
        shares->part[event] = shares->counts[cpu * shares->n_events + event];
        shares->part[event].value *= fraction;
    }
    const struct job *outer = enclosing_job(table, job);
    if (!outer && !job_is_system(job))
        outer = shares->holders[cpu];
    if (outer)
        job_note_within(job, outer);
    ledger_charge(table->sampler->ledger, job->account, cpu, &(struct usage){cpu_ns, shares->part},
                  NULL, outer);
}

/* Its own CPU time in this interval, or NAN. */
static double advance_cpu_time(struct job *job, const struct sampler *sampler)
{
    if (!job_is_located(job) || sampler->now_ns < job->cpu_time.next_read_ns)
        return NAN;
    /* A user decides how many processes there are to walk. */
    bool walks = !job_is_system(job);
    int64_t start_ns = walks ? clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    double used_ns = job_cpu_time_advance(job, sampler->host->proc_fd);
    int64_t cost_ns = walks ? clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns : 0;
    job->cpu_time.next_read_ns = cost_ns > SLOW_WALK_NS ? sampler->now_ns + 200 * cost_ns : 0;
    return used_ns;
}

static void close_job(struct job_table *table, struct job *job, const struct job *sole,
                      enum attribution how)
{
    struct ledger *ledger = table->sampler->ledger;
    int64_t until_ns = job->end_ns ? job->end_ns : table->sampler->now_ns;
    int64_t from_ns = MAX(job->start_ns, table->sampler->now_ns - (int64_t)ledger->span_ns);
    if (!job->start_ns) {
        ledger_close_unborn(ledger, job->account);
        return;
    }
    job->run->attribution = MAX(job->run->attribution, (int)how);
    if (job->state == JOB_STARTING || job->end_ns) {
        ledger_close_part(ledger, job->account, (double)MAX(until_ns - from_ns, 0));
        return;
    }
    const struct cpus *held = job->bound ? &job->cpus : &table->sampler->topology->online;
    if (job == sole || (job->bound && job_is_system(job)))
        CPUS_FOREACH (cpu, held)
            ledger_hold(ledger, job->account, cpu);
    if (job->bound && how == ATTRIBUTION_EXACT)
        ledger_note_foreign(ledger, job->account, &job->cpus);
    /* Only what ran on its CPUs is counted, and the kernel moves tasks off one that goes offline.
     */
    double online = job->bound && job != sole && how != ATTRIBUTION_EXACT
                        ? ledger_note_offline(ledger, job->account, &job->cpus)
                        : 1;
    if (online < 1)
        job_note_limit(job, LIMIT_OFFLINE);
    if (online > 0)
        ledger_close(ledger, job->account, job == sole);
}

/* Divides what is left among the jobs that BPF does not follow: admins' outermost ones, or the
 * others. */
static void share_rest(struct job_table *table, const struct job *sole, bool outermost)
{
    struct sampler *sampler = table->sampler;
    struct ledger *ledger = sampler->ledger;
    struct shares *shares = table->shares;
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        const struct job *outer = enclosing_job(table, job);
        if (outer)
            job_note_within(job, outer);
        /* Nothing tells what ran on its CPUs before an end in the past from what ran after. */
        if (job->end_ns || job_is_exact(job, sampler) ||
            (job_is_system(job) && !outer) != outermost)
            continue;
        bool whole = takes_whole_cpus(job, sampler, sole) && !job->cpu_time.emptied;
        double cpu_ns = advance_cpu_time(job, sampler);
        if (whole || !isnan(cpu_ns))
            shares->claimants[count++] = (struct claimant){
                job->bound || job_is_located(job) ? &job->cpus : &sampler->topology->online, whole,
                cpu_ns, job};
        else if (!job_is_located(job))
            job_note_limit(job, job->state == JOB_WAITING ? LIMIT_NO_CGROUP : LIMIT_CONTESTED);
    }
    if (!count)
        return;

    /* Admins' jobs divide what exact jobs left. The others may lie inside, so they see it all. */
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++)
        shares->busy_ns[cpu] = ledger->present[cpu]
                                   ? fmax((outermost ? ledger->left_ns : ledger->busy_ns)[cpu], 0)
                                   : NAN;
    memcpy(shares->counts, outermost ? ledger->left : ledger->counts,
           ledger->cpu_limit * shares->n_events * sizeof(struct count));
    share_cpus(shares->claimants, count, shares->busy_ns, ledger->cpu_limit, shares->scratch,
               charge_share, table);
    for (size_t i = 0; i < count; i++) {
        struct job *job = shares->claimants[i].owner;
        close_job(table, job, sole,
                  shares->claimants[i].apportioned && !job->cpu_time.emptied
                      ? ATTRIBUTION_APPORTIONED
                      : ATTRIBUTION_CPUS);
    }
}

static void find_holders(struct job_table *table, const struct job *sole)
{
    int limit = table->sampler->ledger->cpu_limit;
    bool users = false;
    for (size_t i = 0; i < table->count; i++)
        users |= !job_is_system(table->jobs[i]);
    if (users)
        memset(table->shares->holders, 0, limit * sizeof(*table->shares->holders));
    for (size_t i = 0; users && i < table->count; i++) {
        const struct job *job = table->jobs[i];
        for (int cpu = 0; cpu < limit; cpu++)
            if (takes_whole_cpus(job, table->sampler, sole) &&
                (job == sole || cpus_has(&job->cpus, cpu)))
                table->shares->holders[cpu] = job;
    }
}

void charge_jobs(struct job_table *table)
{
    struct sampler *sampler = table->sampler;
    if (!table->count)
        return;
    prepare(table);
    owners_note_refusals(table);
    const struct job *sole = job_table_sole(table);
    find_holders(table, sole);
    for (int cpu = 0; sampler->exact && cpu < sampler->ledger->cpu_limit; cpu++)
        for (int entry = 0; sampler->ledger->present[cpu] && entry < sampler->entries[cpu]; entry++)
            charge_owner(table, cpu, entry);
    for (size_t i = 0; i < table->count; i++)
        if (job_is_open(table->jobs[i]) && job_is_exact(table->jobs[i], sampler))
            close_job(table, table->jobs[i], sole, ATTRIBUTION_EXACT);
    share_rest(table, sole, true);
    share_rest(table, sole, false);
}
