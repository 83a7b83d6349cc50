#include "lib/profile/run_profile.h"

#include "lib/runs/moments.h"
#include "lib/runs/timeline.h"
#include "lib/util/alloc.h"
#include "lib/util/buf.h"

#define LEAST_COVERAGE 0.5 /* of its CPU time, for a profile to speak for the run */
#define FAIR_COVERAGE 0.75 /* below which chance does not explain it */
#define RANK_SIZE 0.1      /* of the busiest process's samples: less is a launcher or a helper */
#define ALIKE 0.1          /* between the MPI shares of ranks that are named together */
#define LIST_LIMIT 120     /* bytes */
#define SPINNING 0.1       /* of the CPU time */

void run_add_profile_sample(struct run *run, const struct profile_sample *sample)
{
    if (!run->profile)
        run->profile = profile_new();
    profile_add_sample(run->profile, sample);

    struct timeline *timeline = run->timeline;
    if (!timeline || !(sample->cpu_s > 0))
        return;
    int64_t until_us = timeline->start_us + MAX(llround(sample->time_s * US_PER_S), 1);
    until_us = MIN(until_us, MAX(timeline->end_us, timeline->start_us + 1));
    int64_t period_us = MAX(llround(sample->cpu_s / MAX(sample->count, 1) * US_PER_S), 1);
    timeline_add(timeline, TIMELINE_SAMPLED_S + sample->category,
                 MAX(until_us - period_us, timeline->start_us), until_us, sample->cpu_s);
}

static double mpi_share(const struct profile_row *row)
{
    return row->cpu_s[CATEGORY_MPI] / profile_total(row->cpu_s);
}

/* A list that has become too long ends in "...". */
static void add_to_list(struct buf *list, const char *item)
{
    if (strstr(buf_text(list), "..."))
        return;
    bool fits = !list->length || list->length + strlen(item) < LIST_LIMIT;
    buf_printf(list, "%s%s", list->length ? "," : "", fits ? item : "...");
}

/* The rows are in order of rank. */
static char *list_ranks(const struct profile_row *const *rows, size_t count)
{
    struct buf list = {0};
    for (size_t first = 0, last; first < count; first = last + 1) {
        int rank = rows[first]->rank;
        for (last = first; rank >= 0 && last + 1 < count; last++)
            if (rows[last + 1]->rank - 1 != rows[last]->rank)
                break;
        char item[32];
        if (rank < 0)
            snprintf(item, sizeof(item), "pid %d", rows[first]->id);
        else
            snprintf(item, sizeof(item), last > first ? "%d-%d" : "%d", rank, rows[last]->rank);
        add_to_list(&list, item);
    }
    return list.data;
}

static void find_least_ranks(struct run *run, const struct profile *profile)
{
    const struct profile_table *table = &profile->tables[PROFILE_RANKS];
    const struct profile_row *end = table->rows + table->count;
    /* Rows without a rank come first. */
    bool numbered = table->count && end[-1].rank >= 0;
    double most = 0;
    for (const struct profile_row *row = table->rows; row < end; row++)
        if (numbered == (row->rank >= 0))
            most = fmax(most, row->samples);

    AUTO_FREE const struct profile_row **ranks =
        xcalloc(table->count, sizeof(struct profile_row *));
    size_t count = 0, kept = 0;
    double least = NAN, sum = 0;
    for (const struct profile_row *row = table->rows; row < end; row++)
        if (numbered == (row->rank >= 0) && row->samples >= RANK_SIZE * most &&
            (numbered || profile->cpu_s[CATEGORY_MPI] > 0)) {
            ranks[count++] = row;
            least = fmin(least, mpi_share(row));
        }
    for (size_t i = 0; i < count; i++)
        if (mpi_share(ranks[i]) <= least + ALIKE + profile_margin(least, ranks[i]->samples)) {
            sum += mpi_share(ranks[i]);
            ranks[kept++] = ranks[i];
        }
    free(run->least_mpi_ranks);
    run->least_mpi_ranks = list_ranks(ranks, kept);
    /* The lowest of many shares is low by chance too, and their mean is not. */
    run->least_mpi_share = ratio(sum, (double)kept);
}

static double stall_time(const struct run *run, const struct profile *profile)
{
    if (profile->samples < PROFILE_LULL_SAMPLES)
        return NAN;
    /* A job that is killed still does a little work, in signal handlers and in its script. */
    double ended_s = profile_lull_in_mpi_s(&profile->ended_lull);
    bool was_last = run->state != RUN_RUNNING &&
                    profile->last_s - profile->ended_lull.until_s <= fmax(1, 0.1 * ended_s);
    return fmax(profile_lull_in_mpi_s(&profile->lull), was_last ? ended_s : 0);
}

/* The most work of a busy thread over the mean, where threads spin; else 0. Among many threads the
 * highest sampled figure is high by chance too, so each is drawn towards the mean by as much as
 * sampling explains of their differences. */
static double work_imbalance(const struct profile *profile)
{
    const struct profile_table *table = &profile->tables[PROFILE_THREADS];
    double all_s = profile_total(profile->cpu_s), most_s = 0;
    if (profile->samples < PROFILE_ENOUGH_SAMPLES ||
        profile_waiting(profile->cpu_s) < SPINNING * all_s)
        return 0;
    for (size_t i = 0; i < table->count; i++)
        most_s = fmax(most_s, profile_total(table->rows[i].cpu_s));

    struct moments work = {0};
    double highest_s = 0, busy_s = 0, chance = 0;
    for (const struct profile_row *row = table->rows; row < table->rows + table->count; row++) {
        double cpu_s = profile_total(row->cpu_s), waiting_s = profile_waiting(row->cpu_s);
        if (cpu_s < RANK_SIZE * most_s)
            continue;
        moments_add(&work, (struct moments){1, cpu_s - waiting_s});
        highest_s = fmax(highest_s, cpu_s - waiting_s);
        busy_s += cpu_s;
        chance += waiting_s * (cpu_s - waiting_s) / fmax(row->samples - 1, 1);
    }
    /* The threads that are listed must speak for the run. */
    if (busy_s < 0.8 * all_s || !(work.mean > 0))
        return 0;
    double real = fmax(1 - ratio(chance / work.count, pow(moments_stddev(work), 2)), 0);
    return 1 + real * (highest_s / work.mean - 1);
}

void run_name_hot_function(struct run *run, const struct profile *profile)
{
    const struct profile_row *hottest = NULL;
    double most_s = 0;
    for (size_t i = 0; profile && i < profile->tables[PROFILE_FUNCTIONS].count; i++) {
        const struct profile_row *row = &profile->tables[PROFILE_FUNCTIONS].rows[i];
        double work_s = profile_total(row->cpu_s) - profile_waiting(row->cpu_s);
        if (work_s > most_s) {
            most_s = work_s;
            hottest = row;
        }
    }
    replace_string(&run->hot_function, hottest ? hottest->name : NULL);
    run->hot_function_share = run->hot_function ? most_s / profile_total(profile->cpu_s) : NAN;
}

static void set_categories(struct run *run, const double cpu_s[CATEGORY_COUNT], double scale)
{
    double *const members[CATEGORY_COUNT] = {
        &run->application_s, &run->mpi_s,    &run->threading_s, &run->math_s,
        &run->interpreter_s, &run->system_s, &run->kernel_s};
    for (int category = 0; category < CATEGORY_COUNT; category++)
        *members[category] = scale * cpu_s[category];
}

void run_summarize_profile(struct run *run, const struct profile *profile)
{
    if (!profile)
        return;
    double sampled_s = profile_total(profile->cpu_s);
    double scale = sampled_s >= LEAST_COVERAGE * run->cpu_s ? ratio(run->cpu_s, sampled_s) : NAN;
    run->profile_samples = llround(profile->samples);
    set_categories(run, profile->cpu_s, scale);
    run_name_hot_function(run, profile);
    run->mpi_stall_s = stall_time(run, profile);
    run->work_imbalance = work_imbalance(profile);
    find_least_ranks(run, profile);
}

bool run_profile_is_partial(const struct run *run, const struct profile *profile)
{
    return profile && profile->samples >= PROFILE_ENOUGH_SAMPLES &&
           profile_total(profile->cpu_s) < FAIR_COVERAGE * run->cpu_s;
}

void run_forget_profile(struct run *run)
{
    profile_free(TAKE(run->profile));
    free(TAKE(run->least_mpi_ranks));
    run->profile_samples = -1;
    run->work_imbalance = 0;
    free(TAKE(run->hot_function));
    set_categories(run, (const double[CATEGORY_COUNT]){0}, NAN);
    run->hot_function_share = run->least_mpi_share = run->mpi_stall_s = NAN;
}

double run_independent_samples(const struct run *run)
{
    double busy_cpus = run->cpu_s / covered_time(run->measured_s, run->runtime_s);
    return (double)MAX(run->profile_samples, 0) / fmax(busy_cpus, 1);
}

struct profile *run_merge_profiles(const struct run *a, const struct run *b)
{
    struct profile *sum = a->profile || b->profile ? profile_new() : NULL;
    if (a->profile)
        profile_add_node(sum, a->profile, a->host);
    if (b->profile)
        profile_add_node(sum, b->profile, b->host);
    return sum;
}

char *run_merge_least_ranks(const struct run *a, const struct run *b)
{
    double least = fmin(a->least_mpi_share, b->least_mpi_share);
    struct buf list = {0};
    if (a->least_mpi_ranks && a->least_mpi_share <= least + ALIKE)
        add_to_list(&list, a->least_mpi_ranks);
    if (b->least_mpi_ranks && b->least_mpi_share <= least + ALIKE)
        add_to_list(&list, b->least_mpi_ranks);
    return list.data;
}
