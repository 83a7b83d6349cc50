#include "lib/analysis/placement.h"

#include "lib/runs/figures.h"
#include "lib/util/alloc.h"

#define BUSY 0.05       /* of the run, for a thread */
#define START_UP_S 0.2  /* that a launcher or an interpreter's first thread may take */
#define OVERBOOKED 1.25 /* threads' worth of work that is bound to one CPU */
#define IN_USE 0.1      /* of the run, for a core; of a thread's time, for a CPU */

/* A run with less memory gets no remote share: most of its pages are shared libraries, which stay
 * on the node that first loaded them, and it fits in the cache. */
#define LEAST_MEMORY (64 << 20)

/* What a run did on one CPU. */
struct load {
    double cpu_s, wait_s;
    int busy_threads;
    double busy_s, busy_wait_s;
};

/* Indexed by core or NUMA number. */
static double *new_tally(void)
{
    return xcalloc(CPU_LIMIT, sizeof(double));
}

static bool in_tally(int number)
{
    return number >= 0 && number < CPU_LIMIT;
}

static double or_zero(double figure)
{
    return isnan(figure) ? 0 : figure;
}

static double measured_time(const struct run *run)
{
    return covered_time(run->measured_s, run->runtime_s);
}

static size_t rows_of_thread(const struct run_thread *rows, size_t available)
{
    size_t count = 1;
    while (count < available && rows[count].pid == rows->pid && rows[count].tid == rows->tid)
        count++;
    return count;
}

/* `by_core` is all zeros, before and after. */
static double time_on_best_core(const struct run_thread *rows, size_t count,
                                const struct topology *topology, double *by_core)
{
    double best = 0;
    for (size_t i = 0; i < count; i++) {
        const struct cpu_place *place = topology_find(topology, rows[i].cpu);
        double time = or_zero(rows[i].cpu_s);
        if (place && in_tally(place->core))
            time = by_core[place->core] += time;
        best = MAX(best, time);
    }
    for (size_t i = 0; i < count; i++) {
        const struct cpu_place *place = topology_find(topology, rows[i].cpu);
        if (place && in_tally(place->core))
            by_core[place->core] = 0;
    }
    return best;
}

static void add_busy_thread(const struct run_thread *rows, size_t count, double cpu_s,
                            struct load *loads)
{
    for (size_t i = 0; i < count; i++) {
        if (!in_tally(rows[i].cpu) || !(rows[i].cpu_s >= IN_USE * cpu_s))
            continue;
        struct load *load = &loads[rows[i].cpu];
        load->busy_threads++;
        load->busy_s += rows[i].cpu_s;
        load->busy_wait_s += rows[i].wait_s;
    }
}

/* Threads that used a CPU one after the other did not wait for it. Two that share it throughout
 * each wait as long as they run. */
static double stacked_time(const struct load *loads)
{
    double stacked_s = 0;
    for (const struct load *load = loads; load < loads + CPU_LIMIT; load++) {
        if (load->busy_threads < 2)
            continue;
        if (isnan(load->busy_wait_s))
            return NAN;
        stacked_s += MIN(load->busy_s, load->busy_wait_s);
    }
    return stacked_s;
}

static void summarize_threads(struct run *run, const struct topology *topology, struct load *loads)
{
    AUTO_FREE double *by_core = new_tally();
    double all_s = 0, settled_s = 0, busy_s = 0, highest_s = 0;
    double least_s = MAX(BUSY * measured_time(run), MIN(START_UP_S, measured_time(run) / 2));
    int64_t busy = 0;
    for (size_t first = 0, count; first < run->n_thread_times; first += count) {
        const struct run_thread *rows = &run->thread_times[first];
        count = rows_of_thread(rows, run->n_thread_times - first);
        if (!rows->pid && !rows->tid)
            continue;
        double cpu_s = 0, wait_s = 0;
        for (size_t i = 0; i < count; i++) {
            cpu_s += or_zero(rows[i].cpu_s);
            wait_s += or_zero(rows[i].wait_s);
            if (in_tally(rows[i].cpu))
                loads[rows[i].cpu].wait_s += or_zero(rows[i].wait_s);
        }
        all_s += cpu_s;
        settled_s += time_on_best_core(rows, count, topology, by_core);
        if (cpu_s > 0 && cpu_s + wait_s >= least_s) {
            busy++;
            busy_s += cpu_s;
            highest_s = MAX(highest_s, cpu_s);
            add_busy_thread(rows, count, cpu_s, loads);
        }
    }
    run->busy_threads = busy;
    run->imbalance = run->work_imbalance ? run->work_imbalance : ratio(highest_s * busy, busy_s);
    run->affinity_stability = ratio(settled_s, all_s);
    run->stacked_share = ratio(stacked_time(loads), busy_s);
}

/* Takes the per-CPU totals, which include threads too short to be listed, or else adds up the
 * threads. False if no CPU's time is known. */
static bool add_cpu_times(const struct run *run, struct load *loads)
{
    bool known = false;
    for (size_t i = 0; i < run->n_per_cpu; i++)
        if (in_tally(run->per_cpu[i].cpu) && !isnan(run->per_cpu[i].cpu_s)) {
            loads[run->per_cpu[i].cpu].cpu_s = run->per_cpu[i].cpu_s;
            known = true;
        }
    if (known)
        return true;
    for (size_t i = 0; i < run->n_thread_times; i++)
        if (in_tally(run->thread_times[i].cpu)) {
            loads[run->thread_times[i].cpu].cpu_s += or_zero(run->thread_times[i].cpu_s);
            known = true;
        }
    return known;
}

static int64_t count_idle_cpus(struct run *run, const struct topology *topology,
                               const struct load *loads, bool loads_known)
{
    struct cpus given = {0}, cores = {0};
    if (!run->cpus || cpus_parse(run->cpus, &given, NULL) < 0 || isnan(run->cpu_s))
        return -1;
    /* The list shows where its tasks were bound, and it was given others besides. */
    if (run->cpu_count > cpus_count(&given))
        return -1;
    AUTO_FREE double *core_s = new_tally();
    struct cpus placed = {0};
    CPUS_FOREACH (cpu, &given) {
        const struct cpu_place *place = topology_find(topology, cpu);
        if (place && in_tally(place->core)) {
            cpus_add(&placed, cpu);
            cpus_add(&cores, place->core);
            core_s[place->core] += loads[cpu].cpu_s + loads[cpu].wait_s;
        }
    }
    int n_cores = cpus_count(&cores);
    if (!n_cores)
        return -1;
    run->threads_per_core = (double)cpus_count(&placed) / n_cores;

    double time = measured_time(run);
    int64_t unused = 0;
    CPUS_FOREACH (cpu, &placed)
        unused += loads_known && core_s[topology_find(topology, cpu)->core] < IN_USE * time;

    /* One thread that wanders over four cores leaves none unused, and yet needs only one. Nor do
     * programs that follow one another, or threads that mostly sleep, need a core each. */
    double demand = ceil((run->cpu_s + or_zero(run->wait_s)) / time - IN_USE);
    double needed =
        MIN(2 * demand <= run->busy_threads ? demand : MAX(demand, run->busy_threads), n_cores);
    return MAX(unused, (int64_t)((n_cores - needed) * cpus_count(&placed) / n_cores));
}

static void summarize_memory(struct run *run, const struct topology *topology,
                             const struct load *loads)
{
    AUTO_FREE double *time = new_tally();
    AUTO_FREE double *bytes = new_tally();
    struct cpus with_cpus = {0};
    double all_time = 0, near_bytes = 0, all_bytes = 0;
    for (const struct cpu_place *place = topology->cpus; place < topology->cpus + topology->n_cpus;
         place++)
        if (in_tally(place->numa) && in_tally(place->cpu)) {
            cpus_add(&with_cpus, place->numa);
            time[place->numa] += loads[place->cpu].cpu_s;
            all_time += loads[place->cpu].cpu_s;
        }
    for (size_t i = 0; i < run->n_memory; i++) {
        double size = or_zero(run->memory[i].bytes);
        all_bytes += size;
        if (cpus_has(&with_cpus, run->memory[i].numa)) {
            bytes[run->memory[i].numa] += size;
            near_bytes += size;
        }
    }
    if (!(all_time > 0 && all_bytes >= LEAST_MEMORY))
        return;

    double remote_bytes = 0, most = 0, least = 0;
    int busiest = cpus_next(&with_cpus, -1), starved = -1;
    CPUS_FOREACH (numa, &with_cpus) {
        double excess = bytes[numa] - near_bytes * (time[numa] / all_time);
        remote_bytes += MAX(excess, 0);
        if (excess > most) {
            most = excess;
            run->remote_numa = numa;
        }
        if (excess < least) {
            least = excess;
            starved = numa;
        }
        if (time[numa] > time[busiest])
            busiest = numa;
    }
    run->remote_memory_share = remote_bytes / all_bytes;
    run->home_numa = starved >= 0 && busiest == run->remote_numa ? starved : busiest;
}

/* How many of its CPUs neither it nor others used, on average; NAN if that was not measured. */
static double free_cpus(const struct run *run)
{
    double given = run->cpu_count > 0 ? (double)run->cpu_count : NAN;
    return given - (run->cpu_s + run->foreign_cpu_s) / measured_time(run);
}

/* Whether threads that shared a CPU could have had one each. If they were free to move and the
 * other CPUs were busy, the kernel put them together, and the job is not at fault. */
static bool had_spare_cpus(const struct run *run, const struct topology *topology,
                           const struct load *loads, bool allotted)
{
    int64_t used = 0,
            open = allotted && run->cpu_count > 0 ? run->cpu_count : (int64_t)topology->n_cpus;
    for (const struct load *load = loads; load < loads + CPU_LIMIT; load++)
        used += load->busy_threads > 0;
    if (used < open && run->overbooked_cpus && run->overbooked_cpus < open)
        return true;

    struct cpus listed;
    bool has_list = allotted && run->cpus && cpus_parse(run->cpus, &listed, NULL) == 0;
    /* The list is where its tasks were bound, and it was given other CPUs besides. */
    if (has_list && run->cpu_count > cpus_count(&listed))
        return true;
    if (free_cpus(run) < 0.5)
        return false;
    if (run->idle_cpus > 0)
        return true;
    /* The unused hardware thread of a busy core is not among the idle CPUs. */
    if (has_list)
        return used < open && free_cpus(run) >= 0.5;
    /* Affinities are read only now and then. With so many CPUs to choose from, the kernel would not
     * keep free threads together for so long. */
    return run->stacked_share >= 0.8 && 4 * used <= open;
}

void placement_add_affinity(struct affinity_load *load, const struct cpus *allowed, double weight)
{
    float share = (float)ratio(weight, cpus_count(allowed));
    CPUS_FOREACH (cpu, allowed)
        load->threads[cpu] += share;
}

void placement_note_affinity(struct run *run, const struct affinity_load *load)
{
    int count = 0;
    for (int cpu = 0; cpu < CPU_LIMIT; cpu++)
        count += load->threads[cpu] > OVERBOOKED;
    if (count && (!run->overbooked_cpus || count < run->overbooked_cpus))
        run->overbooked_cpus = count;
}

void placement_summarize(struct run *run, const struct topology *topology, bool allotted)
{
    run->busy_threads = run->idle_cpus = run->home_numa = run->remote_numa = -1;
    run->imbalance = run->affinity_stability = run->threads_per_core = NAN;
    run->stacked_share = run->remote_memory_share = NAN;
    if (!(measured_time(run) > 0))
        return;

    AUTO_FREE struct load *loads = xcalloc(CPU_LIMIT, sizeof(*loads));
    if (run->n_thread_times)
        summarize_threads(run, topology, loads);
    bool loads_known = add_cpu_times(run, loads);
    run->idle_cpus = count_idle_cpus(run, topology, loads, loads_known);
    /* A CPU that others kept busy while its threads queued on another was not idle. */
    if (run->stacked_share >= STACKED_SHARE && free_cpus(run) < (double)run->idle_cpus)
        run->idle_cpus = MIN(run->idle_cpus, lround(fmax(free_cpus(run), 0)));
    if (run->stacked_share > 0 && !had_spare_cpus(run, topology, loads, allotted))
        run->stacked_share = 0;
    if (run->n_memory && topology->n_cpus)
        summarize_memory(run, topology, loads);
}
