#include "lib/analysis/scaling.h"

#include "lib/runs/figures.h"
#include "lib/util/alloc.h"
#include "lib/util/error.h"

#define DOMAIN_BIT(domain) (1U << (domain))

/* Runtimes and amounts of work within this factor of each other are about the same. */
#define SAME 1.25

enum problem { PROBLEM_UNKNOWN, PROBLEM_FIXED, PROBLEM_GROWS };
static const char *const problem_names[] = {NULL, "fixed", "grows"};

/* schema/003_run_figures.sql has these two rules too, for the runs that were stored before it. */
double scaling_total(const struct run *run, enum scaling_total total)
{
    int instructions = run_find_counter(run, "instructions");
    const double totals[TOTAL_COUNT] = {
        [TOTAL_GIVEN_CPU_S] = run->cpu_count > 0 ? (double)run->cpu_count * run->runtime_s : NAN,
        [TOTAL_CPU_S] = run->cpu_s,
        [TOTAL_INSTRUCTIONS] = instructions < 0 ? NAN : run->counters[instructions].value,
    };
    return run_lacks_nodes(run) ? NAN : totals[total];
}

int64_t scaling_threads(const struct run *run)
{
    int64_t ranks = MAX(run->ranks, 1);
    int64_t workers =
        run->cpu_count > 0 ? MIN(run->busy_threads, run->cpu_count) : run->busy_threads;
    /* Programs that ran one after another are busy threads too, but use no more CPUs at once. */
    bool uses_more = run->cpu_s > ((double)ranks * (double)run->threads + 0.25) * run->runtime_s;
    return run->threads > 0 && uses_more ? MAX(run->threads, workers / ranks) : run->threads;
}

/* 0 where it is not known. */
static double group_size(const struct scaling_group *group)
{
    if (group->ranks > 0 || group->threads > 0)
        return (double)MAX(group->ranks, 1) * (double)MAX(group->threads, 1);
    return (double)MAX(group->cpu_count, 0);
}

static const char *group_tags(const struct scaling_group *group)
{
    return group->tags && !streq(group->tags, "{}") ? group->tags : "";
}

static int compare_figures(double a, double b)
{
    return (a > b) - (a < b);
}

/* Among equal sizes the fastest goes first, so that it is the reference. */
static int compare_groups(const void *first, const void *second)
{
    const struct scaling_group *a = first, *b = second;
    int order = strverscmp(group_tags(a), group_tags(b));
    if (!order)
        order = compare_figures(group_size(a), group_size(b));
    if (!order)
        order = compare_figures(a->runtime_s, b->runtime_s);
    return order ? order : compare_figures((double)a->ranks, (double)b->ranks);
}

static double group_energy(const struct scaling_group *group, unsigned domains)
{
    double sum = domains ? 0 : NAN;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        if (domains & DOMAIN_BIT(domain))
            sum += group->energy_j[domain];
    return sum;
}

/* Energies compare only over the same meters: take the widest set that the most groups have. */
static unsigned choose_domains(const struct scaling_group *groups, size_t count)
{
    const unsigned package = DOMAIN_BIT(DOMAIN_PACKAGE), dram = DOMAIN_BIT(DOMAIN_DRAM),
                   gpu = DOMAIN_BIT(DOMAIN_GPU);
    const unsigned choices[] = {
        DOMAIN_BIT(DOMAIN_NODE), package | dram | gpu, package | gpu, package | dram, package, gpu};
    unsigned best = 0;
    size_t most = 0;
    for (size_t choice = 0; choice < ARRAY_LEN(choices); choice++) {
        size_t measured = 0;
        for (size_t i = 0; i < count; i++)
            measured += !isnan(group_energy(&groups[i], choices[choice]));
        if (measured > most) {
            most = measured;
            best = choices[choice];
        }
    }
    return best;
}

/* The fewest runs that any of the domains was measured in. */
static int64_t count_energy_runs(const struct scaling_group *group, unsigned domains)
{
    int64_t runs = domains ? group->runs : 0;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        if (domains & DOMAIN_BIT(domain))
            runs = MIN(runs, group->energy_runs[domain]);
    return runs;
}

/* A problem that grows with the size is never solved much faster on more CPUs, and takes more work.
 * More work alone proves nothing, since threads that wait often spin. */
static enum problem judge_problem(const struct scaling_group *groups, size_t count)
{
    const struct scaling_group *last = &groups[count - 1];
    double growth = group_size(last) / group_size(groups);
    double work = ratio(last->totals[TOTAL_INSTRUCTIONS], groups->totals[TOTAL_INSTRUCTIONS]);
    if (growth == 1)
        return PROBLEM_FIXED;
    if (isnan(work))
        work = ratio(last->totals[TOTAL_CPU_S], groups->totals[TOTAL_CPU_S]);
    for (const struct scaling_group *group = groups; group <= last; group++) {
        double size = group_size(group) / group_size(groups);
        bool does_more =
            group->totals[TOTAL_INSTRUCTIONS] >= 0.95 * size * groups->totals[TOTAL_INSTRUCTIONS];
        if (size > 1 && !does_more &&
            groups->runtime_s >= fmin(SAME, sqrt(size)) * group->runtime_s)
            return PROBLEM_FIXED;
    }
    if (work <= fmin(SAME, sqrt(growth)))
        return PROBLEM_FIXED;
    return work > sqrt(growth) ? PROBLEM_GROWS : PROBLEM_UNKNOWN;
}

/* -ENODATA, with the reason, unless the least of the groups' energies means something. */
static int check_energies(const struct scaling_group *groups, size_t count, unsigned domains,
                          struct error *reason)
{
    size_t measured = 0;
    bool leaves_out_gpus = false;
    for (size_t i = 0; i < count; i++) {
        measured += !isnan(group_energy(&groups[i], domains));
        leaves_out_gpus |= groups[i].energy_j[DOMAIN_GPU] > 0 &&
                           !(domains & (DOMAIN_BIT(DOMAIN_GPU) | DOMAIN_BIT(DOMAIN_NODE)));
    }
    if (!measured)
        return FAIL(reason, ENODATA, "energy was not measured");
    if (measured < count)
        return FAIL(reason, ENODATA,
                    "only %zu of its %zu sizes have an energy from the same meters", measured,
                    count);
    if (leaves_out_gpus)
        return FAIL(reason, ENODATA, "the GPUs' energy is known for only some of its sizes");
    return 0;
}

static json_t *point_json(const struct scaling_group *group, const struct scaling_group *reference,
                          unsigned domains)
{
    double size = group_size(group), speedup = reference->runtime_s / group->runtime_s;
    json_t *point = json_object();
    json_object_set_new(point, "ranks", json_known(group->ranks));
    json_object_set_new(point, "threads", json_known(group->threads));
    json_object_set_new(point, "nodes", json_known(group->nodes));
    json_object_set_new(point, "cpus", json_count(size));
    json_object_set_new(point, "runs", json_integer(group->runs));
    json_object_set_new(point, "unknown_outcomes", json_integer(group->unknown_outcomes));
    json_object_set_new(point, "runtime_s", json_figure(group->runtime_s));
    json_object_set_new(point, "runtime_stddev_s", json_figure(group->runtime_stddev_s));
    json_object_set_new(point, "speedup", json_figure(speedup));
    json_object_set_new(point, "efficiency", json_figure(speedup * group_size(reference) / size));
    json_object_set_new(point, "weak_efficiency", json_figure(speedup));
    double given_s = group->totals[TOTAL_GIVEN_CPU_S];
    json_object_set_new(point, "core_hours",
                        json_figure((isnan(given_s) ? size * group->runtime_s : given_s) / 3600));
    json_object_set_new(point, "energy_j", json_figure(group_energy(group, domains)));
    json_object_set_new(point, "given_cpus", json_figure(given_s / group->runtime_s));
    json_object_set_new(point, "energy_runs", json_integer(count_energy_runs(group, domains)));
    return point;
}

static json_t *study_json(const struct scaling_group *groups, size_t count)
{
    unsigned domains = choose_domains(groups, count);
    json_t *names = json_array(), *points = json_array();
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        if (domains & DOMAIN_BIT(domain))
            json_array_append_new(names, json_string(domain_names[domain]));

    size_t fastest = 0, cheapest = count;
    double least_j = INFINITY;
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(points, point_json(&groups[i], groups, domains));
        if (groups[i].runtime_s < groups[fastest].runtime_s)
            fastest = i;
        if (group_energy(&groups[i], domains) < least_j) {
            least_j = group_energy(&groups[i], domains);
            cheapest = i;
        }
    }
    struct error reason = {0};
    enum problem problem = judge_problem(groups, count);
    if (problem != PROBLEM_FIXED) {
        fastest = cheapest = count;
        error_format(&reason, "%s",
                     problem == PROBLEM_GROWS ? "larger sizes do more work and are no faster, as "
                                                "when the problem grows with the size"
                                              : "larger sizes are no faster, and nothing shows "
                                                "that they solved the same problem");
    } else if (check_energies(groups, count, domains, &reason) < 0) {
        cheapest = count;
    }
    json_t *tags = json_loads(group_tags(groups), 0, NULL);
    return json_pack("{so ss? so sO sO? sO? ss? so}", "tags", tags ? tags : json_object(),
                     "problem", problem_names[problem], "energy_domains", names, "reference",
                     json_array_get(points, 0), "fastest", json_array_get(points, fastest),
                     "cheapest", json_array_get(points, cheapest), "reason",
                     reason.text[0] ? reason.text : NULL, "points", points);
}

json_t *scaling_json(const char *app, const struct scaling_group *groups, size_t count)
{
    AUTO_FREE struct scaling_group *sorted = xcalloc(count, sizeof(*sorted));
    size_t usable = 0;
    for (size_t i = 0; i < count; i++)
        if (group_size(&groups[i]) > 0 && groups[i].runtime_s > 0)
            sorted[usable++] = groups[i];
    qsort(sorted, usable, sizeof(*sorted), compare_groups);

    json_t *studies = json_array();
    for (size_t first = 0, end = 0; first < usable; first = end) {
        while (end < usable && streq(group_tags(&sorted[end]), group_tags(&sorted[first])))
            end++;
        json_array_append_new(studies, study_json(&sorted[first], end - first));
    }
    return json_pack("{so so}", "app", json_text(app), "studies", studies);
}
