#include "collectors/gpu/nvidia_proc.h"

#include "lib/util/alloc.h"

#define GPUS "driver/nvidia/gpus"
/* Each CUDA program registers the GPUs that it can see with the unified memory module. That has a
 * folder for each, GPU-<uuid> or formerly UVM-GPU-<uuid>, until its last program has gone. */
#define REGISTERED "driver/nvidia-uvm/gpus"

/* From lines such as "Model: \t\t NVIDIA H100 80GB HBM3". */
static void copy_field(const char *text, const char *key, char *value, size_t size)
{
    const char *found = strstr(text, key);
    found = found ? found + strlen(key) : "";
    found += strspn(found, " \t");
    snprintf(value, size, "%.*s", (int)strcspn(found, "\n"), found);
}

/* Returns false for a GPU that the driver was told to leave out. */
static bool read_information(struct nvidia_gpu *gpu, int proc_fd)
{
    char text[2048], excluded[8];
    file_read(proc_fd, text, sizeof(text), GPUS "/%s/information", gpu->address);
    copy_field(text, "Model:", gpu->model, sizeof(gpu->model));
    copy_field(text, "GPU UUID:", gpu->uuid, sizeof(gpu->uuid));
    copy_field(text, "GPU Excluded:", excluded, sizeof(excluded));
    if (strchr(gpu->uuid, '?'))
        gpu->uuid[0] = '\0';
    return !streq(excluded, "Yes");
}

static bool same_names(const struct listing *a, const struct listing *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!streq(a->names[i], b->names[i]))
            return false;
    return a->count == b->count;
}

static int compare_addresses(const void *a, const void *b)
{
    return strcmp(((const struct nvidia_gpu *)a)->address, ((const struct nvidia_gpu *)b)->address);
}

static bool find_gpus(struct nvidia_gpus *gpus, int proc_fd)
{
    AUTO_LISTING struct listing folders = {0};
    file_list(proc_fd, &folders, GPUS);
    if (same_names(&folders, &gpus->folders))
        return false;
    nvidia_gpus_release(gpus);
    for (size_t i = 0; i < folders.count; i++) {
        struct nvidia_gpu gpu = {0};
        snprintf(gpu.address, sizeof(gpu.address), "%s", folders.names[i]);
        if (read_information(&gpu, proc_fd))
            *APPEND(gpus->all, gpus->count) = gpu;
    }
    if (gpus->count)
        qsort(gpus->all, gpus->count, sizeof(*gpus->all), compare_addresses);
    gpus->folders = folders;
    folders = (struct listing){0};
    return true;
}

bool nvidia_gpus_update(struct nvidia_gpus *gpus, int proc_fd)
{
    AUTO_LISTING struct listing registered = {0};
    bool changed = find_gpus(gpus, proc_fd);
    if (gpus->count)
        file_list(proc_fd, &registered, REGISTERED);
    for (size_t i = 0; i < gpus->count; i++) {
        struct nvidia_gpu *gpu = &gpus->all[i];
        if (!gpu->uuid[0] && registered.count)
            read_information(gpu, proc_fd);
        gpu->in_use = false;
        for (size_t k = 0; gpu->uuid[0] && k < registered.count; k++)
            gpu->in_use |= strstr(registered.names[k], gpu->uuid) != NULL;
    }
    return changed;
}

void nvidia_gpus_release(struct nvidia_gpus *gpus)
{
    free(gpus->all);
    listing_release(&gpus->folders);
    *gpus = (struct nvidia_gpus){0};
}
