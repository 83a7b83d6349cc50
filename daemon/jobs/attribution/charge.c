#include "daemon/jobs/attribution/charge.h"

#include "daemon/jobs/attribution/owners.h"
#include "daemon/jobs/job_cpu_time.h"
#include "daemon/jobs/job_io.h"
#include "lib/accounting/cohort.h"
#include "lib/accounting/share.h"
#include "lib/util/alloc.h"
#include "lib/util/clock.h"

/* A walk of a user's processes that takes longer is repeated only after 200 times as long. */
#define SLOW_WALK_NS (5 * NS_PER_MS)

/* What jobs must agree in, besides their CPUs, to form a cohort. */
enum { TERMS_EXACT = 1, TERMS_OUTERMOST = 2, TERMS_TIMED = 4, TERMS_HOLDS = 8 };

/* Room for share_cpus(), kept between samples. */
struct shares {
    struct claimant *claimants; /* a job's, or for the first of a cohort that of all its members */
    struct applicant *applicants;
    struct job **jobs; /* beside the applicants */
    size_t capacity;
    struct share_scratch *scratch;
    double *busy_ns;
    struct count *counts, *part; /* what is being divided, by CPU; one claimant's part of a CPU */
    size_t n_events;
    const struct job **holders; /* by CPU: the job that gets all that exact jobs leave of it */
    bool any_holder;
};

void charge_release(struct job_table *table)
{
    struct shares *shares = TAKE(table->shares);
    if (!shares)
        return;
    free(shares->claimants);
    free(shares->applicants);
    free(shares->jobs);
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
    shares->applicants = xcalloc(shares->capacity, sizeof(*shares->applicants));
    shares->jobs = xcalloc(shares->capacity, sizeof(struct job *));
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
    const struct exact_entry *used = exact_entry(sampler->exact, cpu, entry);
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
        job_io_take_traced(job, &used->io, sampler->now_ns - (int64_t)sampler->ledger->span_ns);
        if (used->pages.time_ns)
            memory_level_add(&job->memory.level, used->owner, &used->pages);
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
    const struct applicant *applicant = claimant->owner;
    struct job *job = shares->jobs[applicant - shares->applicants];
    struct usage usage = {cpu_ns, shares->part};
    for (size_t event = 0; event < shares->n_events; event++) {
        shares->part[event] = shares->counts[cpu * shares->n_events + event];
        shares->part[event].value *= fraction;
    }
    if (applicant->member) {
        struct cohort *cohort = applicant->member->cohort;
        ledger_charge(table->sampler->ledger, cohort->account, cpu, &usage, cohort->charged,
                      applicant->nested);
        return;
    }
    const struct job *outer = enclosing_job(table, job);
    if (!outer && !job_is_system(job))
        outer = shares->holders[cpu];
    if (outer)
        job_note_within(job, outer);
    ledger_charge(table->sampler->ledger, job->account, cpu, &usage, NULL, outer);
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

static bool holds_its_cpus(const struct job *job)
{
    return job->bound && job_is_system(job);
}

/* Whether it is charged for the whole interval, and shares the node. */
static bool may_join_cohort(const struct job *job, const struct job *sole)
{
    return job != sole && job->start_ns && job->state != JOB_STARTING && !job->end_ns;
}

/* `member` is its place in a cohort for this interval, or NULL. */
static void close_job(struct job_table *table, struct job *job, const struct job *sole,
                      enum attribution how, struct member *member)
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
    if (member && holds_its_cpus(job))
        member_hold(ledger, member);
    else if (job == sole || holds_its_cpus(job))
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

static void close_cohorts(struct job_table *table, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (table->shares->applicants[i].member && table->shares->applicants[i].leads)
            cohort_close(table->sampler->ledger, table->shares->applicants[i].member->cohort);
}

/* Their work is their own, but a cohort can hold their CPUs for them. */
static void close_exact_jobs(struct job_table *table, const struct job *sole)
{
    struct shares *shares = table->shares;
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        if (!job_is_open(job) || !job_is_exact(job, table->sampler))
            continue;
        job_io_note_traced(job, table->sampler->io_is_kept);
        bool joins = holds_its_cpus(job) && may_join_cohort(job, sole);
        shares->jobs[count] = job;
        shares->applicants[count++] = (struct applicant){job->account, joins ? &job->cpus : NULL,
                                                         TERMS_EXACT, job->account->nested};
    }
    cohorts_form(table->sampler->ledger, shares->applicants, count);
    for (size_t i = 0; i < count; i++)
        close_job(table, shares->jobs[i], sole, ATTRIBUTION_EXACT, shares->applicants[i].member);
    close_cohorts(table, count);
}

/* A user's job on CPUs that others hold is within a different job on each. */
static bool is_nested_alike(const struct job_table *table, const struct job *job)
{
    return job_is_system(job) || !table->shares->any_holder || enclosing_job(table, job);
}

/* Leaves one claimant for each cohort, and for each job outside them. Returns how many. */
static size_t merge_claimants(struct shares *shares, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const struct applicant *applicant = &shares->applicants[i];
        if (applicant->member && !applicant->leads)
            continue;
        struct claimant *claimant = &shares->claimants[kept++];
        *claimant = shares->claimants[i];
        if (applicant->member) {
            claimant->cpu_ns = applicant->member->cohort->cpu_ns;
            claimant->others = applicant->member->cohort->applicants - 1;
        }
    }
    return kept;
}

static void close_sharers(struct job_table *table, const struct job *sole, size_t count)
{
    const struct claimant *claimant = table->shares->claimants;
    for (size_t i = 0; i < count; i++) {
        const struct applicant *applicant = &table->shares->applicants[i];
        struct job *job = table->shares->jobs[i];
        bool apportioned = applicant->member || claimant->apportioned;
        claimant += !applicant->member || applicant->leads;
        if (applicant->member)
            member_charge(table->sampler->ledger, applicant);
        close_job(table, job, sole,
                  apportioned && !job->cpu_time.emptied ? ATTRIBUTION_APPORTIONED
                                                        : ATTRIBUTION_CPUS,
                  applicant->member);
    }
    close_cohorts(table, count);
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
        if (!whole && isnan(cpu_ns)) {
            if (!job_is_located(job))
                job_note_limit(job, job->state == JOB_WAITING ? LIMIT_NO_CGROUP : LIMIT_CONTESTED);
            continue;
        }
        const struct cpus *cpus =
            job->bound || job_is_located(job) ? &job->cpus : &sampler->topology->online;
        int terms = TERMS_OUTERMOST * outermost | TERMS_TIMED * !isnan(cpu_ns) |
                    TERMS_HOLDS * holds_its_cpus(job);
        bool joins = may_join_cohort(job, sole) && is_nested_alike(table, job);
        shares->jobs[count] = job;
        shares->applicants[count] =
            (struct applicant){job->account, joins ? cpus : NULL, terms, outer, cpu_ns};
        shares->claimants[count] =
            (struct claimant){cpus, whole, cpu_ns, &shares->applicants[count]};
        count++;
    }
    if (!count)
        return;
    cohorts_form(ledger, shares->applicants, count);

    /* Admins' jobs divide what exact jobs left. The others may lie inside, so they see it all. */
    for (int cpu = 0; cpu < ledger->cpu_limit; cpu++)
        shares->busy_ns[cpu] = ledger->present[cpu]
                                   ? fmax((outermost ? ledger->left_ns : ledger->busy_ns)[cpu], 0)
                                   : NAN;
    memcpy(shares->counts, outermost ? ledger->left : ledger->counts,
           ledger->cpu_limit * shares->n_events * sizeof(struct count));
    share_cpus(shares->claimants, merge_claimants(shares, count), shares->busy_ns,
               ledger->cpu_limit, shares->scratch, charge_share, table);
    close_sharers(table, sole, count);
}

static void find_holders(struct job_table *table, const struct job *sole)
{
    int limit = table->sampler->ledger->cpu_limit;
    bool users = false;
    for (size_t i = 0; i < table->count; i++)
        users |= !job_is_system(table->jobs[i]);
    if (users)
        memset(table->shares->holders, 0, limit * sizeof(*table->shares->holders));
    table->shares->any_holder = false;
    for (size_t i = 0; users && i < table->count; i++) {
        const struct job *job = table->jobs[i];
        if (!takes_whole_cpus(job, table->sampler, sole))
            continue;
        table->shares->any_holder = true;
        for (int cpu = 0; cpu < limit; cpu++)
            if (job == sole || cpus_has(&job->cpus, cpu))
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
    close_exact_jobs(table, sole);
    share_rest(table, sole, true);
    share_rest(table, sole, false);
}
