#include "daemon/sampling/devices.h"

#include "daemon/jobs/attribution/charge.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define POLL_GAP_NS (950 * NS_PER_MS)
#define SLOW_METER_LIMIT 16

struct devices {
    struct work work;
    struct jobs *jobs;
    struct worker *worker;
    struct host *host;
    struct source_status status;
    int64_t started_ns;

    /* The worker's while a read is under way. */
    struct nvml *nvml;
    size_t n_gpus;
    struct gpu_reading *fresh;
    int64_t fresh_ns;
    struct meter slow[SLOW_METER_LIMIT]; /* copies, with descriptors of their own */
    size_t n_slow;

    struct gpu_reading *latest;
    int64_t latest_ns;
    double span_s;
    struct known_pid {
        int pid;
        int64_t key, last_key; /* its job's, or 0; and the newest job's when that was looked up */
    } known[251];
};

static void read_devices(struct work *work)
{
    struct devices *devices = (struct devices *)work;
    devices->fresh_ns = devices->host->monotonic_ns(devices->host);
    if (devices->nvml)
        nvml_read(devices->nvml, devices->fresh_ns, devices->fresh);
    for (size_t i = 0; i < devices->n_slow; i++)
        devices->slow[i].power_w = meter_read_slow(devices->host, &devices->slow[i]);
}

static bool job_holds_pid(const struct job *job, int proc_fd, int pid)
{
    if (!job->n_cgroups)
        return job->pid && process_descends_from(proc_fd, pid, job->pid);
    AUTO_PIDS struct pids pids = {0};
    cgroup_add_pids(job->cgroups[0].path, &pids);
    for (size_t i = 0; i < pids.count; i++)
        if (pids.ids[i] == pid)
            return true;
    return false;
}

/* A job of CPUs alone has the processes that may run nowhere else. */
static bool job_confines_pid(const struct job *job, int pid)
{
    struct cpus allowed;
    return !job_is_located(job) && job->bound && job_is_system(job) &&
           task_affinity(pid, &allowed) && cpus_within(&allowed, &job->cpus);
}

static struct job *job_of_pid(struct devices *devices, int pid)
{
    struct jobs *jobs = devices->jobs;
    struct known_pid *known = &devices->known[(unsigned)pid % ARRAY_LEN(devices->known)];
    if (known->pid != pid || known->last_key != jobs->last_key || !known->key) {
        *known = (struct known_pid){pid, 0, jobs->last_key};
        for (size_t i = 0; i < jobs->n_open && !known->key; i++)
            if (job_holds_pid(jobs->open[i], devices->host->proc_fd, pid) ||
                job_confines_pid(jobs->open[i], pid))
                known->key = jobs->open[i]->run->key;
    }
    struct job *job = jobs_by_key(jobs, known->key), *sole = jobs_sole(jobs);
    job = job ? job : sole && !job_is_located(sole) ? sole : NULL;
    return job && !job->ended_ns ? job : NULL;
}

/* A GPU goes to the processes on it, by their use of it, or evenly where that is not known. */
static void charge_gpu(struct devices *devices, size_t index)
{
    const struct gpu_reading *gpu = &devices->latest[index];
    struct ledger *ledger = devices->jobs->sampler->ledger;
    double used = 0;
    for (size_t i = 0; i < gpu->n_processes; i++)
        used += gpu->processes[i].utilization;
    if (!gpu->n_processes)
        ledger_charge_gpu(ledger, NULL, gpu->energy_j, 0);
    for (size_t i = 0; i < gpu->n_processes; i++) {
        const struct gpu_process *process = &gpu->processes[i];
        double share = used > 0 ? process->utilization / used : 1.0 / (double)gpu->n_processes;
        struct job *job = job_of_pid(devices, process->pid);
        ledger_charge_gpu(ledger, job ? job->account : NULL, share * gpu->energy_j, 0);
        if (!job)
            continue;
        job->gpu_mask |= 1U << index;
        job->gpu_bytes = add_measured(job->gpu_bytes, process->memory_bytes);
        job->gpu_busy_s = add_measured(job->gpu_busy_s, share * gpu->utilization * devices->span_s);
    }
}

static void charge_gpus(struct devices *devices)
{
    struct jobs *jobs = devices->jobs;
    bool metered = false;
    for (size_t i = 0; i < jobs->n_open; i++)
        jobs->open[i]->gpu_bytes = NAN;
    for (size_t i = 0; i < devices->n_gpus; i++) {
        charge_gpu(devices, i);
        metered |= !isnan(devices->latest[i].energy_j);
    }
    if (metered)
        ledger_charge_gpu(jobs->sampler->ledger, NULL, 0, devices->span_s);
    for (size_t i = 0; i < jobs->n_open; i++) {
        struct job *job = jobs->open[i];
        job->run->gpu_peak_memory_bytes = fmax(job->run->gpu_peak_memory_bytes, job->gpu_bytes);
        if (!job->ended_ns)
            job->gpu_watched_s = add_measured(job->gpu_watched_s, devices->span_s);
        if (job->gpu_mask && metered && !job->ended_ns)
            ledger_charge_gpu(jobs->sampler->ledger, job->account, 0, devices->span_s);
    }
}

static void take_readings(struct work *work)
{
    struct devices *devices = (struct devices *)work;
    struct meters *meters = devices->jobs->sampler->energy.meters;
    for (const struct meter *copy = devices->slow; copy < devices->slow + devices->n_slow; copy++)
        for (struct meter *meter = meters->all; meter < meters->all + meters->count; meter++)
            if (meter->source == copy->source && streq(meter->name, copy->name) &&
                !isnan(copy->power_w)) {
                meter->power_w = copy->power_w;
                meter->power_ns = devices->fresh_ns;
            }
    while (devices->n_slow)
        close(devices->slow[--devices->n_slow].fd);

    devices->span_s =
        devices->latest_ns ? (double)(devices->fresh_ns - devices->latest_ns) / NS_PER_S : NAN;
    devices->latest_ns = devices->fresh_ns;
    memcpy(devices->latest, devices->fresh, devices->n_gpus * sizeof(*devices->latest));
    if (devices->n_gpus)
        charge_gpus(devices);
}

void devices_poll(struct devices *devices)
{
    struct sampler *sampler = devices->jobs->sampler;
    const struct meters *meters = sampler->energy.meters;
    sampler->energy.gpus_metered = devices->n_gpus > 0;
    if (!worker_idle(devices->worker) || sampler->now_ns - devices->started_ns < POLL_GAP_NS)
        return;
    for (size_t i = 0; i < meters->count && devices->n_slow < SLOW_METER_LIMIT; i++)
        if (meters->all[i].source->slow) {
            devices->slow[devices->n_slow] = meters->all[i];
            devices->slow[devices->n_slow++].fd = fcntl(meters->all[i].fd, F_DUPFD_CLOEXEC, 0);
        }
    devices->started_ns = sampler->now_ns;
    if (devices->n_slow || devices->n_gpus)
        worker_submit(devices->worker, &devices->work);
}

struct devices *devices_open(struct mailbox *mailbox, struct jobs *jobs)
{
    struct devices *devices = xcalloc(1, sizeof(*devices));
    struct error error;
    devices->work = (struct work){read_devices, take_readings};
    devices->jobs = jobs;
    devices->host = jobs->sampler->host;
    devices->worker = worker_new(mailbox);
    devices->status.name = "nvml";
    if (nvml_open(&devices->nvml, &error) == 0) {
        devices->n_gpus = nvml_count(devices->nvml);
        source_on(&devices->status, "%zu GPUs", devices->n_gpus);
    } else {
        source_off(&devices->status, "On a node with NVIDIA GPUs, install their driver.", "%s",
                   error.text);
    }
    devices->fresh = xcalloc(devices->n_gpus, sizeof(*devices->fresh));
    devices->latest = xcalloc(devices->n_gpus, sizeof(*devices->latest));
    devices_poll(devices);
    return devices;
}

bool devices_idle(const struct devices *devices)
{
    return !devices || worker_idle(devices->worker);
}

void devices_close(struct devices *devices)
{
    if (!devices)
        return;
    worker_free(devices->worker);
    if (devices->nvml)
        nvml_close(devices->nvml);
    free(devices->fresh);
    free(devices->latest);
    free(devices);
}

const struct source_status *devices_status(const struct devices *devices)
{
    return &devices->status;
}

json_t *devices_gpus(const struct devices *devices, double *power_w)
{
    json_t *gpus = json_array();
    size_t count = devices->latest_ns ? devices->n_gpus : 0;
    *power_w = count ? 0 : NAN;
    for (size_t i = 0; i < count; i++) {
        const struct gpu_reading *gpu = &devices->latest[i];
        double watts = gpu->energy_j / devices->span_s;
        *power_w += watts;
        json_array_append_new(gpus, json_pack("{s:i, s:o, s:o, s:o, s:o}", "gpu", (int)i, "name",
                                              json_text(gpu->name), "power_w", json_figure(watts),
                                              "utilization", json_figure(gpu->utilization),
                                              "memory_bytes", json_count(gpu->memory_bytes)));
    }
    return gpus;
}
