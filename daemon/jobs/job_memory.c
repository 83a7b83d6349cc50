#include "daemon/jobs/job_memory.h"

#include "lib/util/alloc.h"

/* A possible peak is only worth a word if it is above the known one by both of these. */
#define DOUBT_FACTOR 1.1
#define DOUBT_BYTES (16.0 * (1 << 20))
/* A process that is younger than this when it enters a job has not had time to grow. */
#define GROWN_NS (50 * NS_PER_MS)

static const char *memory_cgroup(const struct job *job)
{
    const char *path = NULL;
    for (size_t i = 0; i < job->n_cgroups; i++) {
        if (job->cgroups[i].hierarchy == HIERARCHY_MEMORY)
            return job->cgroups[i].path;
        if (!path && job->cgroups[i].hierarchy <= HIERARCHY_UNIFIED)
            path = job->cgroups[i].path;
    }
    return path;
}

static double mapped_bytes(const struct process_memory *process)
{
    return process->anon + process->shmem + process->hugetlb;
}

/* A later and higher peak lifts the doubt again. */
static void raise_peak(struct job *job, double bytes)
{
    struct run *run = job->run;
    if (bytes > 0)
        run->peak_memory_bytes = fmax(run->peak_memory_bytes, bytes);
    job->limits &= ~(unsigned)LIMIT_MEMORY;
    if (!(job->limits & LIMIT_MEMORY_SAMPLED) &&
        job->memory.possible_bytes > DOUBT_FACTOR * fmax(run->peak_memory_bytes, 0) + DOUBT_BYTES)
        job_note_limit(job, LIMIT_MEMORY);
}

static void note_possible(struct job *job, double bytes)
{
    job->memory.possible_bytes = fmax(job->memory.possible_bytes, bytes);
}

/* The kernel's high-water mark includes file cache, and what the cache does not explain may have
 * been needed. BPF sees most peaks itself, so with it only a rise of the mark raises a doubt. */
static void take_charge(struct job *job, const struct cgroup_memory *charge, double inherited)
{
    struct job_memory *memory = &job->memory;
    double cache = charge->usage - charge->needed;
    if (!memory->traced)
        note_possible(job, charge->peak - cache - inherited);
    else if (charge->peak > memory->charge_peak_bytes)
        note_possible(job, charge->peak - fmax(cache, memory->cache_bytes) - inherited);
    memory->charge_peak_bytes = fmax(memory->charge_peak_bytes, charge->peak);
    memory->cache_bytes = cache;
    memory->charged = true;
}

/* Only a memory cgroup says who made a tmpfs file that nobody maps. */
static void doubt_shared_memory(struct job *job)
{
    double bytes = node_shared_memory();
    job->memory.node_shared_bytes = fmin(job->memory.node_shared_bytes, bytes);
    note_possible(job, bytes - job->memory.node_shared_bytes);
}

static void note_seen(struct job_memory *memory, const struct memory_scan *scan)
{
    pids_release(&memory->seen);
    for (size_t i = 0; i < scan->n_processes; i++)
        *APPEND(memory->seen.ids, memory->seen.count) = scan->processes[i].pid;
    memory->seen_ns = scan->time_ns;
}

void job_memory_plan_scan(const struct job *job, struct memory_scan *scan)
{
    *scan = (struct memory_scan){
        .cgroup = job->n_cgroups ? xstrdup(job->cgroups[0].path) : NULL,
        .root = {job->pid, job->pid_start},
        .memory_cgroup = xstrdup(memory_cgroup(job)),
        .known_bytes = job->run->peak_memory_bytes,
        .walked_bytes = job->memory.walked_bytes,
    };
}

void job_memory_begin(struct job *job, bool traced)
{
    job->memory.traced = traced;
    job->memory.seen_from_start = true;
    job->memory.level.known |= traced;
    doubt_shared_memory(job);
}

void job_memory_inherit(struct job *job, int proc_fd)
{
    struct job_memory *memory = &job->memory;
    struct memory_scan scan;
    job_memory_plan_scan(job, &scan);
    memory_scan_run(&scan, NULL, proc_fd);
    double mapped = 0, hugetlb = 0;
    for (size_t i = 0; i < scan.n_processes; i++) {
        mapped += mapped_bytes(&scan.processes[i]);
        hugetlb += scan.processes[i].hugetlb;
    }
    memory->inherited_bytes = scan.charged ? scan.charge.needed + hugetlb : mapped;
    memory->unowned_bytes = fmax(memory->inherited_bytes - mapped, 0);
    /* The BPF program starts afresh with a process that is made a job, but not with a cgroup. */
    memory->traced_before_bytes = scan.cgroup ? mapped : 0;
    memory->level.known &= !(memory->traced_before_bytes > 0);
    memory->charge_peak_bytes = scan.charged ? fmax(scan.charge.peak, 0) : 0;
    note_seen(memory, &scan);
    free(memory->heirs);
    memory->heirs = TAKE(scan.processes);
    memory->n_heirs = scan.n_processes;
    memory_scan_release(&scan);
}

/* What it had at its start stops counting as its first processes free it, end or run another
 * program. */
static void shrink_inherited(struct job_memory *memory, const struct memory_scan *scan)
{
    double left = memory->unowned_bytes;
    for (size_t i = memory->n_heirs; i-- > 0;) {
        struct process_memory *then = &memory->heirs[i];
        const struct process_memory *now = memory_scan_find(scan, then->pid);
        if (now && now->program == then->program)
            left += fmin(mapped_bytes(then), mapped_bytes(now));
        else
            *then = memory->heirs[--memory->n_heirs];
    }
    memory->inherited_bytes = fmin(memory->inherited_bytes, left);
    if (scan->charged && !scan->skipped_walk)
        memory->inherited_bytes = fmin(memory->inherited_bytes, scan->bytes);
}

/* A process that ran elsewhere at the last scan has brought its memory along. All that it holds is
 * left out of scans, since BPF tells how much of that it has gained in the job. */
static void inherit_from_entrants(struct job_memory *memory, const struct memory_scan *scan)
{
    for (const struct entrant *each = scan->entrants; each < scan->entrants + scan->n_entrants;
         each++) {
        bool is_new = each->born_ns < memory->seen_ns - GROWN_NS;
        for (size_t i = 0; is_new && i < memory->seen.count; i++)
            is_new = memory->seen.ids[i] != each->pid;
        if (!is_new)
            continue;
        const struct process_memory *process = memory_scan_find(scan, each->pid);
        *APPEND(memory->heirs, memory->n_heirs) = *process;
        memory->inherited_bytes += mapped_bytes(process);
    }
}

void job_memory_take_scan(struct job *job, const struct memory_scan *scan, bool traced)
{
    struct job_memory *memory = &job->memory;
    memory->traced = traced;
    /* A cgroup is read before its processes, and may still hold what they have let go. */
    double inherited = memory->inherited_bytes;
    shrink_inherited(memory, scan);
    if (memory->seen_from_start)
        memory->seen_ns = MAX(memory->seen_ns, job->start_ns);
    if (traced)
        inherit_from_entrants(memory, scan);
    note_seen(memory, scan);
    if (scan->charged)
        take_charge(job, &scan->charge, inherited);
    else if (!memory->charged)
        doubt_shared_memory(job);
    /* With neither BPF nor a high-water mark, nothing shows what happened between two scans. */
    if (!traced && !(scan->charged && scan->charge.peak >= 0) && !isnan(scan->bytes))
        job_note_limit(job, LIMIT_MEMORY_SAMPLED);
    inherited = scan->charged ? inherited : memory->inherited_bytes;
    raise_peak(job, scan->bytes - inherited);
    if (!scan->skipped_walk)
        memory->walked_bytes = scan->hidden_bytes;
    /* With BPF, `inherited` may include what an entrant has since gained, but no more of it than
     * BPF has traced. */
    bool overstated = traced && !scan->charged && !(memory->traced_before_bytes > 0);
    double surely_inherited =
        fmax(memory->inherited_bytes - (overstated ? memory->level.low : 0), 0);
    if (!isnan(scan->most_bytes))
        memory_level_take_scan(&memory->level, scan->time_ns, scan->bytes - inherited,
                               scan->most_bytes - surely_inherited);
}

void job_memory_take_traced(struct job *job, uint64_t pages)
{
    if (pages)
        raise_peak(job,
                   (double)pages * (double)sysconf(_SC_PAGESIZE) - job->memory.traced_before_bytes);
}

void job_memory_read_last(struct job *job)
{
    const char *path = memory_cgroup(job);
    struct cgroup_memory charge = {.needed = NAN};
    if (path && cgroup_read_memory(path, &charge))
        take_charge(job, &charge, job->memory.inherited_bytes);
    else if (job_is_located(job) && !job->memory.charged)
        doubt_shared_memory(job);
    else if (job->memory.charged && !job->memory.traced && !job->cpu_time.emptied)
        job_note_limit(job, LIMIT_MEMORY_SAMPLED);
    raise_peak(job, charge.needed - job->memory.inherited_bytes);
}

void job_memory_close(struct job *job, bool traced)
{
    job_memory_read_last(job);
    if (!traced && !job->memory.charged && job_is_traceable(job))
        job_note_limit(job, LIMIT_MEMORY_SAMPLED);
}
