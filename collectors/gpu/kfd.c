#include "collectors/gpu/kfd.h"

#include "collectors/file.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define NODES "class/kfd/kfd/topology/nodes"
#define PROCESSES "class/kfd/kfd/proc"

/* From lines such as "location_id 49408"; 0 where there is none. */
static unsigned property(const char *text, const char *key)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        const char *value = text_after(line += *line == '\n', key);
        if (value && *value == ' ')
            return strtoul(value, NULL, 10);
    }
    return 0;
}

void kfd_load(struct kfd *kfd, int sysfs)
{
    AUTO_LISTING struct listing nodes = {0};
    kfd_release(kfd);
    file_list(sysfs, &nodes, NODES);
    for (size_t i = 0; i < nodes.count; i++) {
        char text[4096];
        int result = file_read(sysfs, text, sizeof(text), NODES "/%s/gpu_id", nodes.names[i]);
        unsigned gpu_id = strtoul(text, NULL, 10);
        /* A node of CPUs has the id 0. */
        if (gpu_id)
            result = file_read(sysfs, text, sizeof(text), NODES "/%s/properties", nodes.names[i]);
        if (result < 0)
            kfd->refusal = -result;
        if (result < 0 || !gpu_id)
            continue;
        struct kfd_node *node = APPEND(kfd->nodes, kfd->count);
        *node = (struct kfd_node){gpu_id, property(text, "drm_render_minor"), .gpu = -1};
        /* A partition's number takes the place of the PCI function. */
        unsigned location = property(text, "location_id");
        snprintf(node->device, sizeof(node->device), "%04x:%02x:%02x.", property(text, "domain"),
                 location >> 8 & 0xff, location >> 3 & 0x1f);
    }
}

void kfd_release(struct kfd *kfd)
{
    free(kfd->nodes);
    *kfd = (struct kfd){0};
}

static int gpu_of(const struct kfd *kfd, unsigned gpu_id)
{
    for (size_t i = 0; i < kfd->count; i++)
        if (kfd->nodes[i].gpu_id == gpu_id)
            return kfd->nodes[i].gpu;
    return -1;
}

/* Returns false if the process uses a node that is not known. */
static bool add_process(const struct kfd *kfd, int sysfs, int pid, struct gpu_reading *gpus)
{
    AUTO_LISTING struct listing files = {0}, queues = {0};
    file_list(sysfs, &files, PROCESSES "/%d", pid);
    file_list(sysfs, &queues, PROCESSES "/%d/queues", pid);
    AUTO_FREE double *queued_on = xcalloc(queues.count, sizeof(*queued_on));
    for (size_t i = 0; i < queues.count; i++)
        queued_on[i] = file_number(sysfs, PROCESSES "/%d/queues/%s/gpuid", pid, queues.names[i]);

    /* It has a vram_ file for every GPU that it can see, used or not. */
    bool known = true;
    for (size_t i = 0; i < files.count; i++) {
        const char *id = text_after(files.names[i], "vram_");
        if (!id)
            continue;
        unsigned gpu_id = strtoul(id, NULL, 10);
        double bytes = file_number(sysfs, PROCESSES "/%d/%s", pid, files.names[i]);
        bool used = bytes > 0;
        for (size_t k = 0; k < queues.count; k++)
            used |= queued_on[k] == gpu_id;
        int gpu = gpu_of(kfd, gpu_id);
        known &= !used || gpu >= 0;
        if (used && gpu >= 0)
            gpu_add_process(&gpus[gpu], (struct gpu_process){pid, bytes, NAN});
    }
    return known;
}

/* The compute units that a process has waves on just now are all that the driver tells of its use:
 * DRM's fdinfo leaves out compute queues. Reading them sweeps the GPU's registers, so it is done
 * only where a GPU is shared. */
static void read_occupancy(const struct kfd *kfd, int sysfs, struct gpu_reading *gpus)
{
    for (size_t n = 0; n < kfd->count; n++) {
        const struct kfd_node *node = &kfd->nodes[n];
        if (node->gpu < 0 || gpus[node->gpu].n_processes < 2)
            continue;
        for (size_t i = 0; i < gpus[node->gpu].n_processes; i++) {
            struct gpu_process *process = &gpus[node->gpu].processes[i];
            double units = file_number(sysfs, PROCESSES "/%d/stats_%u/cu_occupancy", process->pid,
                                       node->gpu_id);
            if (units >= 0 && units <= INT32_MAX)
                process->utilization = add_measured(process->utilization, units);
        }
    }
}

bool kfd_list_processes(const struct kfd *kfd, int sysfs, struct gpu_reading *gpus, size_t count)
{
    AUTO_LISTING struct listing pids = {0};
    int result = file_list(sysfs, &pids, PROCESSES);
    bool known = true;
    for (size_t i = 0; i < pids.count; i++) {
        int64_t pid;
        if (text_to_int(pids.names[i], 1, INT32_MAX, &pid))
            known &= add_process(kfd, sysfs, (int)pid, gpus);
    }
    read_occupancy(kfd, sysfs, gpus);

    bool whole = result == 0 && known && !kfd->refusal;
    for (struct gpu_reading *gpu = gpus; !whole && gpu < gpus + count; gpu++) {
        gpu->unlisted = true;
        if (result < 0)
            gpu_add_trouble(gpu, "its processes are unknown (" PROCESSES ": %s)",
                            strerror(-result));
        else
            gpu_add_trouble(gpu, "its processes are unknown (" NODES ": %s)",
                            kfd->refusal ? strerror(kfd->refusal) : "a GPU is not listed");
        if (kfd->refusal == EPERM)
            gpu->remedy = "amdkfd tells its GPUs apart only to a cgroup that may open them: give "
                          "the service DeviceAllow=char-226 rw, or the container /dev/dri.";
    }
    return whole;
}
