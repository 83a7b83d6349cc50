#include "daemon/jobs/job_timeline.h"

#include "lib/accounting/account_to_run.h"

/* Samples and the run's clock differ by less than this without any gap. */
#define LEAST_GAP_US 2000
/* The GPUs' energy may be this late. */
#define ENERGY_LAG_US (2 * US_PER_S)
/* A crash loses less of a time line than this. */
#define LONGEST_LOSS_US (300 * US_PER_S)

static int64_t wall_us(const struct job *job, int64_t time_ns)
{
    time_ns = job->end_ns ? MIN(time_ns, job->end_ns) : time_ns;
    return job->run->start_us + MAX(time_ns - job->start_ns, 0) / NS_PER_US;
}

static int64_t to_us(double seconds)
{
    return seconds > 0 ? llround(seconds * US_PER_S) : 0;
}

/* NAN for the columns that are no total of the run. */
static void read_totals(const struct job *job, const struct sampler *sampler,
                        double totals[TIMELINE_COLUMNS])
{
    const struct run *run = job->run;
    for (int column = 0; column < TIMELINE_COLUMNS; column++)
        totals[column] = NAN;
    double own[COLUMN_EVENTS];
    account_sum(sampler->ledger, job->account, own);
    totals[TIMELINE_CPU_S] = add_measured(run->cpu_s, own[COLUMN_CPU_NS] / NS_PER_S);
    totals[TIMELINE_READ_BYTES] = run->read_bytes;
    totals[TIMELINE_WRITE_BYTES] = run->write_bytes;
    totals[TIMELINE_IO_WAIT_S] = run->io_wait_s;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        totals[TIMELINE_ENERGY_J + domain] =
            add_measured(run->energy_j[domain], own[COLUMN_ENERGY + domain] / 1e6);
}

/* A total that has gone back, as CPU time can by a correction, makes up for it later. */
static void add_gain(struct timeline *timeline, struct job_timeline *marks,
                     enum timeline_column column, double total, int64_t from_us, int64_t until_us)
{
    if (isnan(total))
        return;
    double gain = fmax(total - marks->totals[column], 0);
    marks->totals[column] = fmax(marks->totals[column], total);
    timeline_add(timeline, column, from_us, until_us, gain);
}

/* Energy is split later than it is used, and may cover less of the time than CPU time does. */
static void add_energy(struct timeline *timeline, struct job_timeline *marks, const struct job *job,
                       const double *totals, int64_t now_ns)
{
    int64_t until_us = wall_us(job, now_ns - (int64_t)job->account->window_ns);
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        int column = TIMELINE_ENERGY_J + domain;
        int64_t metered_us = to_us(job->account->metered_s[domain] - marks->metered_s[domain]);
        if (!metered_us && !(totals[column] > marks->totals[column]))
            continue;
        int64_t from_us = marks->metered_until_us[domain];
        if (until_us - from_us > metered_us + ENERGY_LAG_US)
            from_us = until_us - metered_us;
        add_gain(timeline, marks, column, add_measured(totals[column], 0), from_us, until_us);
        marks->metered_s[domain] = job->account->metered_s[domain];
        marks->metered_until_us[domain] = until_us;
    }
}

/* A peak goes to the buckets that have most of its time, and not to one that it only touches. */
static void add_memory(struct timeline *timeline, const struct job *job, double highest,
                       int64_t from_us, int64_t until_us)
{
    int64_t margin_us = MIN(until_us - from_us, timeline->width_us) * 45 / 100;
    timeline_add(timeline, TIMELINE_MEMORY_BYTES,
                 from_us == timeline->start_us ? from_us : from_us + margin_us,
                 until_us - margin_us, highest);
    timeline_add(timeline, TIMELINE_MEMORY_BYTES, until_us, until_us,
                 memory_level_now(&job->memory.level));
}

static void look(struct timeline *timeline, struct job_timeline *marks, const struct job *job,
                 const struct sampler *sampler)
{
    int64_t from_us = MAX(marks->until_us, timeline->start_us);
    int64_t until_us = MAX(wall_us(job, sampler->now_ns), from_us);
    int64_t measured_us = to_us(job->account->measured_s - marks->measured_s);
    timeline_extend(timeline, until_us);
    if (until_us - from_us > measured_us + LEAST_GAP_US) {
        int64_t gap_us = until_us - from_us - measured_us;
        timeline_add(timeline, TIMELINE_GAP_S, from_us, from_us + gap_us,
                     (double)gap_us / US_PER_S);
        from_us += gap_us;
    }
    double totals[TIMELINE_COLUMNS];
    read_totals(job, sampler, totals);
    if (measured_us)
        totals[TIMELINE_CPU_S] = add_measured(totals[TIMELINE_CPU_S], 0);
    for (int column = 0; column < TIMELINE_ENERGY_J; column++) {
        /* A wait is known only once it is over, and may have begun long before. */
        int64_t since_us = column == TIMELINE_IO_WAIT_S && marks->blocked_from_ns
                               ? MIN(from_us, wall_us(job, marks->blocked_from_ns))
                               : from_us;
        if (measured_us || totals[column] > marks->totals[column])
            add_gain(timeline, marks, column, totals[column], since_us, until_us);
    }
    add_energy(timeline, marks, job, totals, sampler->now_ns);
    if (measured_us)
        add_memory(timeline, job, marks->memory_bytes, from_us, until_us);
    marks->until_us = until_us;
    marks->measured_s = job->account->measured_s;
    marks->memory_bytes = NAN;
    marks->blocked_from_ns = 0;
}

static double watched_s(const struct timeline *timeline)
{
    double seconds = 0;
    for (size_t bucket = 0; timeline && bucket < timeline->count; bucket++)
        seconds += timeline_span_s(timeline, bucket);
    return seconds;
}

/* Nothing says when in that time it was used. For a run that an older release began, that may be
 * days, and then the buckets are made too wide to suggest otherwise. */
static void catch_up(struct job *job, const struct sampler *sampler, const double *totals)
{
    struct run *run = job->run;
    int64_t lacking_us = to_us(run->measured_s - watched_s(run->timeline));
    if (lacking_us < LEAST_GAP_US || !job->start_ns)
        return;
    if (!run->timeline) {
        run->timeline = timeline_new(run->start_us, 0);
        timeline_coarsen(run->timeline,
                         run->cpu_s > 0 && lacking_us > LONGEST_LOSS_US ? lacking_us / 2 : 0);
    }
    int64_t from_us = run->timeline->end_us;
    int64_t until_us = MIN(from_us + lacking_us, wall_us(job, sampler->now_ns));
    for (int column = 0; column < TIMELINE_COLUMNS; column++) {
        double total = column == TIMELINE_CPU_S ? add_measured(totals[column], 0) : totals[column];
        if (!isnan(total))
            timeline_add(run->timeline, column, from_us, until_us,
                         fmax(total - fmax(timeline_total(run->timeline, column), 0), 0));
    }
}

void job_timeline_open(struct job *job, const struct sampler *sampler)
{
    struct job_timeline *marks = &job->timeline;
    *marks = (struct job_timeline){.memory_bytes = NAN};
    double totals[TIMELINE_COLUMNS];
    read_totals(job, sampler, totals);
    catch_up(job, sampler, totals);
    marks->until_us = job->run->timeline ? job->run->timeline->end_us : 0;
    for (int column = 0; column < TIMELINE_COLUMNS; column++)
        marks->totals[column] = fmax(totals[column], 0);
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        marks->metered_until_us[domain] = MAX(marks->until_us, job->run->start_us);
}

void job_timeline_sample(struct job *job, const struct sampler *sampler, int64_t period_ns)
{
    struct run *run = job->run;
    struct job_timeline *marks = &job->timeline;
    if (!job->start_ns)
        return;
    if (job_is_open(job))
        marks->memory_bytes =
            fmax(marks->memory_bytes, memory_level_end_sample(&job->memory.level, sampler->now_ns));
    if (!run->timeline)
        run->timeline = timeline_new(run->start_us, 0);
    timeline_coarsen(run->timeline, MIN(period_ns / NS_PER_US, US_PER_S));
    int64_t width_us = run->timeline->width_us;
    if (wall_us(job, sampler->now_ns) / width_us != marks->until_us / width_us)
        look(run->timeline, marks, job, sampler);
}

void job_timeline_complete(struct run *run, const struct job *job, const struct sampler *sampler)
{
    struct job_timeline marks = job->timeline;
    if (run->timeline && job->start_ns)
        look(run->timeline, &marks, job, sampler);
}

void job_timeline_add(struct job *job, enum timeline_column column, int64_t from_ns,
                      int64_t until_ns, double value)
{
    if (job->run->timeline)
        timeline_add(job->run->timeline, column, wall_us(job, from_ns), wall_us(job, until_ns),
                     value);
}
