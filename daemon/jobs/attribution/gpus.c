#include "daemon/jobs/attribution/gpus.h"

#include "collectors/tasks.h"
#include "daemon/jobs/job_cgroups.h"
#include "daemon/jobs/job_gpus.h"
#include "daemon/jobs/job_record.h"
#include "daemon/jobs/job_timeline.h"
#include "lib/util/alloc.h"

static uint64_t mix(uint64_t hash, uint64_t word)
{
    return (hash + word + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

/* Reading each job's list of processes is slow, so it is done only when something has changed. */
static void match_processes(struct job_table *table, const struct gpu_readings *gpus)
{
    int proc_fd = table->sampler->host->proc_fd;
    AUTO_PIDS struct pids pids = {0};
    uint64_t hash = 0;
    GPUS_FOREACH (gpu, gpus)
        for (size_t i = 0; i < gpu->n_processes; i++) {
            struct task_stat stat = {0};
            int pid = *APPEND(pids.ids, pids.count) = gpu->processes[i].pid;
            task_read_stat(proc_fd, pid, 0, &stat);
            hash = mix(mix(hash, (uint64_t)pid), stat.start_ticks);
        }
    for (size_t i = 0; i < table->count; i++)
        hash = mix(mix(hash, (uint64_t)table->jobs[i]->run->key),
                   table->jobs[i]->n_cgroups + table->jobs[i]->pid);
    for (size_t i = 0; hash != table->gpu_processes && i < table->count; i++) {
        pids_release(&table->jobs[i]->gpus.pids);
        if (pids.count)
            job_pick_pids(table->jobs[i], proc_fd, &pids, &table->jobs[i]->gpus.pids);
    }
    table->gpu_processes = hash;
}

/* What a job, or nobody, used between two reads. */
struct gpu_use {
    uint64_t slots;               /* of the GPUs that it has a process on */
    uint64_t idle_slots;          /* of those that it was given, and that have no process */
    double joules, busy_s, bytes; /* the sums of what is known; NAN if nothing is */
    bool lacks_joules, lacks_busy;
};
static const struct gpu_use no_use = {.joules = NAN, .busy_s = NAN, .bytes = NAN};

static uint64_t slot_of(const struct gpu_reading *gpu)
{
    return UINT64_C(1) << gpu->slot;
}

static void add_use(struct gpu_use *use, const struct gpu_reading *gpu, double share, double bytes,
                    double span_s)
{
    use->slots |= slot_of(gpu);
    use->joules = add_measured(use->joules, share * gpu->energy_j);
    use->busy_s = add_measured(use->busy_s, share * gpu->utilization * span_s);
    use->bytes = add_measured(use->bytes, bytes);
    use->lacks_joules |= isnan(gpu->energy_j) && !gpu->in_package;
    use->lacks_busy |= isnan(gpu->utilization);
}

struct charge {
    struct job_table *table;
    const struct gpu_readings *gpus;
    struct job *sole;
    struct gpu_use *uses; /* by job */
    struct gpu_use rest;
};

static bool has_process(const struct job *job, const struct job *sole, int pid)
{
    return job_is_open(job) &&
           (pids_have(&job->gpus.pids, pid) || (job == sole && !job_is_located(job)));
}

/* Every job that has the process gets its figures. All but the outermost are nested, so that the
 * node's energy is counted once. */
static void charge_process(struct charge *charge, const struct gpu_reading *gpu,
                           const struct gpu_process *process, double share)
{
    const struct job_table *table = charge->table;
    double span_s = charge->gpus->span_s;
    struct job *outer = NULL;
    for (size_t i = 0; i < table->count; i++) {
        struct job *job = table->jobs[i];
        if (has_process(job, charge->sole, process->pid) &&
            (!outer || (job_is_system(job) && !job_is_system(outer))))
            outer = job;
    }
    if (!outer)
        add_use(&charge->rest, gpu, share, NAN, span_s);
    for (size_t i = 0; outer && i < table->count; i++) {
        struct job *job = table->jobs[i];
        bool inner = job != outer && job_is_located(job);
        if (!has_process(job, charge->sole, process->pid) || (job != outer && !inner))
            continue;
        if (inner)
            job_note_within(job, outer);
        job->account->nested |= inner;
        add_use(&charge->uses[i], gpu, share, process->memory_bytes, span_s);
    }
}

/* One without a process goes to the jobs that were given it: several, where a scheduler shares it
 * out. One that is closed because no program has it open was not used. */
static void share_idle_gpu(struct charge *charge, const struct gpu_reading *gpu)
{
    const struct job_table *table = charge->table;
    struct gpu_reading known = *gpu;
    if (!gpu->unlisted && isnan(gpu->utilization))
        known.utilization = 0;
    size_t owners = 0;
    for (size_t i = 0; i < table->count; i++)
        owners += job_is_open(table->jobs[i]) && table->jobs[i]->gpus.own & slot_of(gpu);
    if (!owners)
        add_use(&charge->rest, gpu, 1, NAN, charge->gpus->span_s);
    for (size_t i = 0; owners && i < table->count; i++) {
        struct gpu_use *use = &charge->uses[i];
        if (!job_is_open(table->jobs[i]) || !(table->jobs[i]->gpus.own & slot_of(gpu)))
            continue;
        add_use(use, &known, 1 / (double)owners, gpu->unlisted ? NAN : 0, charge->gpus->span_s);
        use->slots &= ~slot_of(gpu);
        use->idle_slots |= slot_of(gpu);
    }
}

/* A GPU goes to the processes on it, by their use of it, or evenly where that is not known. */
static void share_gpu(struct charge *charge, const struct gpu_reading *gpu)
{
    double used = 0;
    for (size_t i = 0; i < gpu->n_processes; i++)
        used += gpu->processes[i].utilization;
    for (size_t i = 0; i < gpu->n_processes; i++) {
        const struct gpu_process *process = &gpu->processes[i];
        charge_process(charge, gpu, process,
                       used > 0 ? process->utilization / used : 1.0 / (double)gpu->n_processes);
    }
}

/* A job is told of trouble with the GPUs that it uses or pays for, and with any that it may be
 * using unseen. Returns the slots of those last. */
static uint64_t explain(const struct charge *charge, struct job *job, const struct gpu_use *use)
{
    /* The first reads of a job come before its idle GPUs are open. */
    const double opening_s = 2.5;
    uint64_t unseen = 0;
    bool unread = false;
    GPUS_FOREACH (gpu, charge->gpus) {
        bool pays = job == charge->sole || use->idle_slots & slot_of(gpu);
        bool paid_for = pays && gpu->unmetered;
        unseen |= gpu->unlisted ? slot_of(gpu) : 0;
        unread |= pays && gpu->unread && !gpu->unlisted;
        if (gpu_reason(gpu) && (use->slots & slot_of(gpu) || gpu->unlisted || paid_for)) {
            AUTO_FREE char *clause =
                xasprintf("GPU %td: %s", gpu - charge->gpus->all, gpu_reason(gpu));
            job_add_gpu_reason(job, clause);
        }
    }
    if (unread) {
        job->gpus.unread_s = add_measured(job->gpus.unread_s, charge->gpus->span_s);
        if (job->gpus.unread_s > opening_s)
            job_add_gpu_reason(job, "GPU energy: idle GPUs were left alone for some of the run");
    }
    return unseen;
}

/* A time for which one of its GPUs has no figure is left out of that figure altogether. */
static void charge_job(const struct charge *charge, struct job *job, const struct gpu_use *use)
{
    struct job_gpus *gpus = &job->gpus;
    double span_s = charge->gpus->span_s;
    uint64_t charged = use->slots | use->idle_slots, all = gpus->mask | gpus->own;
    uint64_t unseen = explain(charge, job, use);
    gpus->on_gpu = use->slots;
    job->run->gpu_peak_memory_bytes = fmax(job->run->gpu_peak_memory_bytes, use->bytes);
    if (isnan(span_s) || (all ? all & unseen & ~charged : unseen))
        return;
    if (!use->lacks_busy) {
        double busy_s = add_measured(use->busy_s, all ? 0 : NAN);
        int64_t until_ns = charge->gpus->read_ns, from_ns = until_ns - (int64_t)(span_s * NS_PER_S);
        /* The time before its first GPU counts as idle, as it does in the run's utilization. */
        if (all && isnan(gpus->busy_s))
            job_timeline_add(job, TIMELINE_GPU_BUSY_S,
                             from_ns - (int64_t)(gpus->watched_s * NS_PER_S), from_ns, 0);
        job_timeline_add(job, TIMELINE_GPU_BUSY_S, from_ns, until_ns, busy_s);
        gpus->busy_s = add_measured(gpus->busy_s, busy_s);
        gpus->watched_s += span_s;
    }
    /* Between its programs a job is charged nothing, unless it pays for the idle GPUs. */
    bool between = !charged && gpus->metered && job != charge->sole;
    if (between || (!use->lacks_joules && !isnan(use->joules))) {
        gpus->metered = true;
        ledger_charge_gpu(charge->table->sampler->ledger, job->account, between ? 0 : use->joules,
                          span_s);
    }
}

void charge_gpus(struct job_table *table, const struct gpu_readings *gpus)
{
    if (!gpus->count)
        return;
    AUTO_FREE struct gpu_use *uses = xcalloc(table->count, sizeof(*uses));
    struct charge charge = {table, gpus, job_table_sole(table), uses, no_use};
    match_processes(table, gpus);
    for (size_t i = 0; i < table->count; i++)
        uses[i] = no_use;
    GPUS_FOREACH (gpu, gpus)
        share_gpu(&charge, gpu);
    for (size_t i = 0; i < table->count; i++)
        table->jobs[i]->gpus.mask |= uses[i].slots;
    job_gpus_settle(table, gpus);
    GPUS_FOREACH (gpu, gpus)
        if (!gpu->n_processes)
            share_idle_gpu(&charge, gpu);
    for (size_t i = 0; i < table->count; i++)
        if (job_is_open(table->jobs[i]))
            charge_job(&charge, table->jobs[i], &uses[i]);
    /* What no job used is known only if every GPU was measured. */
    if (!isnan(gpu_readings_energy_j(gpus)))
        ledger_charge_gpu(table->sampler->ledger, NULL, add_measured(0, charge.rest.joules),
                          gpus->span_s);
}
